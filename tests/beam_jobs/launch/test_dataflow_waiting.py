"""Beam's own polling of a Dataflow job, against a stand-in for the service's client."""

import time
import types

import pytest
from apache_beam.options.pipeline_options import FlinkRunnerOptions, PipelineOptions

from beam_jobs.launch import dataflow, options

api = pytest.importorskip("google.cloud.dataflow_v1beta3")


class Service:
    def __init__(self, *answers):
        self.answers = list(answers)

    def get_job(self, job_id):
        answer = self.answers.pop(0) if self.answers[1:] else self.answers[0]
        if isinstance(answer, Exception):
            raise answer
        return api.Job(id=job_id, current_state=f"JOB_STATE_{answer}")

    def list_messages(self, job_id, **_):
        said = {"WARNING": "Quota exceeded", "ERROR": "Traceback\n  ...\nNo disk", "BASIC": "Chat"}
        messages = [
            api.JobMessage(
                time={"seconds": 1}, message_text=text, message_importance=f"JOB_MESSAGE_{level}"
            )
            for level, text in said.items()
        ]
        return messages, None


def wait(monkeypatch, said, *answers):
    from apache_beam.runners.dataflow.dataflow_runner import DataflowPipelineResult

    monkeypatch.setattr(time, "sleep", lambda _, sleep=time.sleep: sleep(0.001))
    flags = PipelineOptions(["--project=mine", "--region=europe-west4"])
    runner = types.SimpleNamespace(dataflow_client=Service(*answers))
    result = DataflowPipelineResult(
        api.Job(id="J", current_state="JOB_STATE_RUNNING"), runner, flags
    )
    return dataflow.wait_for(result, flags, types.SimpleNamespace(say=said.append))


def test_a_failed_poll_is_not_a_failed_job(monkeypatch):
    said, running = [], ["RUNNING"] * 3
    assert wait(monkeypatch, said, *running, ConnectionError("reset"), *running, "DONE") == "DONE"
    assert said == [
        "Dataflow runs it as job J: "
        "https://console.cloud.google.com/dataflow/jobs/europe-west4/J?project=mine",
        "Dataflow warning: Quota exceeded",
        "Dataflow error: No disk",
        "Dataflow did not answer (reset). Still waiting; Ctrl-C cancels the job.",
    ]


def test_a_failed_job_is_one(monkeypatch):
    with pytest.raises(Exception, match="State: FAILED"):
        wait(monkeypatch, [], "RUNNING", "RUNNING", "FAILED")


@pytest.mark.parametrize(("flags", "version"), [([], "1.20"), (["--flink_version=2.0"], "2.0")])
def test_flink_runner_defaults_to_the_version_that_is_tested(flags, version):
    pipeline = options.make_pipeline(["--runner=FlinkRunner", *flags])
    assert pipeline.options.view_as(FlinkRunnerOptions).flink_version == version
