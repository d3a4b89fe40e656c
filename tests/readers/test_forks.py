"""Programs that fork, or end, while they read from a store."""

import pytest

from readers.io.store import REQUESTS_AT_ONCE
from tests import servers
from tests.files import environment
from tests.readers.stores import FAR_APART, STORES, run_program, upload_far_apart


@pytest.fixture(scope="module")
def clips(scheme, tmp_path_factory):
    return upload_far_apart(tmp_path_factory.mktemp("clips"), servers.new_url(scheme))


_FORKING = f"""
import gc, json, multiprocessing, os, sys
import readers

data = readers.open_dataset(sys.argv[1])
examples = data.examples("train")

def ids(batches, count):
    return [next(batches)["id"].tolist() for _ in range(count)]

def start():
    return iter(data.batches("train", 4, **{FAR_APART}))

expected = ids(start(), 30)
running = start()
ids(running, 1)

def work():
    gc.collect()  # Any worker that runs for a while does so.
    assert examples[7]["id"] == 7
    assert ids(running, 2) == expected[1:3]

# One as a DataLoader forks them, and one that ends through Python's exit handlers.
worker = multiprocessing.get_context("fork").Process(target=work)
worker.start()
if not (child := os.fork()):
    work()
    sys.exit()
worker.join()
codes = [worker.exitcode, os.waitpid(child, 0)[1]]
print(json.dumps([codes, ids(running, 29) == expected[1:], int(examples[9]["id"])]))
"""


def test_children_and_their_parent_read_on_after_a_fork_amid_requests(
    scheme, clips, proxy, tmp_path
):
    # Only for an https:// address would gcsfs's default class open its gRPC channel.
    certificate = proxy.serve_tls(tmp_path)
    env = environment(SSL_CERT_FILE=certificate, AWS_CA_BUNDLE=certificate)
    env[STORES[scheme].variable] = proxy.url.replace("http", "https")
    env.pop("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", None)
    proxy.delay_s = 0.03
    assert run_program(_FORKING, clips, env=env)[0] == [[0, 0], True, 9]


_ENDING = f"""
import sys
import readers

data, way, options = readers.open_dataset(sys.argv[1]), sys.argv[2], {FAR_APART}
if way == "numpy":
    running = iter(data.batches("train", 1, **options))
else:
    running = iter(data.tf_dataset("train", 1, order=way, **options))
print(len(next(running)["id"]))
"""


def test_a_program_that_ends_in_mid_epoch_leaves_its_requests_unmade(scheme, clips, proxy):
    way = {"s3": "numpy", "gs": "indexed"}[scheme]
    proxy.slow_down_after(2 * REQUESTS_AT_ONCE, 1)
    count, errors = run_program(_ENDING, clips, way)
    assert count == 1 and "Traceback" not in errors and "Unclosed" not in errors
    assert len(proxy.seen) <= 7 * REQUESTS_AT_ONCE
