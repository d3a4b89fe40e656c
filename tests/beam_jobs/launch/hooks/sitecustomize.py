"""Puts faults into the processes of a real build. Python imports this as each of them starts.

FAULTS_LOG: a file that gets a line for each decode, and for each call that changes a file's name.
FAULTS_KILL_AT: "KIND N" kills the whole process group at the N-th line of that kind.
FAULTS_DECODER: a file whose name holds "crash" or "stall" does that to its decoder.
FAULTS_PAUSE_AT: the N-th decode waits until FAULTS_LOG + ".go" exists.
"""

import ctypes
import os
import signal
import sys
import time

LOG = os.environ.get("FAULTS_LOG")


def note(kind):
    with open(LOG, "a") as file:
        file.write(f"{kind}\n")
    with open(LOG) as file:
        count = file.read().split().count(kind)
    kill_kind, _, kill_count = os.environ.get("FAULTS_KILL_AT", "").partition(" ")
    if kind == kill_kind and count >= int(kill_count):
        os.killpg(0, signal.SIGKILL)
    return count


def decode(path):
    count = note("decode")
    if os.environ.get("FAULTS_DECODER") and "crash" in os.path.basename(path):
        ctypes.string_at(0)
    if os.environ.get("FAULTS_DECODER") and "stall" in os.path.basename(path):
        ctypes.PyDLL(None).sleep(1000)  # Holds the interpreter, as a native decoder may.
    while count >= int(os.environ.get("FAULTS_PAUSE_AT", 1 << 30)):
        if os.path.exists(f"{LOG}.go"):
            break
        time.sleep(0.02)


def audit(event, arguments):
    if event == "open" and str(arguments[0]).endswith((".wav", ".jpg")):
        from beam_jobs.workers import heartbeat

        if heartbeat.is_supervised():
            decode(str(arguments[0]))
    elif event == "os.rename" and "__pycache__" not in str(arguments[1]):
        _, in_work, name = str(arguments[1]).partition("/.work/")
        note(name.split("/")[0].partition(".")[0] if in_work else "publish")
    elif event == "os.remove":
        note("remove")


if LOG:
    sys.addaudithook(audit)
