"""One build, for the command and for `build` alike: on this machine, or on a cluster."""

from beam_jobs import storage
from beam_jobs.errors import explain
from beam_jobs.launch.local.launch import build_here
from beam_jobs.launch.progress import Progress
from beam_jobs.launch.request import Outcome, Request, check_request, is_for_cluster, new_job


def run_build(request: Request, progress: Progress) -> Outcome:
    check_request(request)
    try:
        job = new_job(request, storage.Settings.from_flags(request.beam_flags))
        if is_for_cluster(request.beam_flags):
            from beam_jobs.launch.cluster.launch import build_on_cluster

            return build_on_cluster(request, job, progress)
        return build_here(request, job, progress)
    except OSError as error:
        if getattr(error, "from_rows", False):
            raise
        raise explain(error) from error
    finally:
        progress.close()
