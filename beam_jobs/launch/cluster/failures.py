"""A worker's error reaches the launcher as text, inside Python's and Java's stack traces."""

import re

import grpc

from beam_jobs.errors import BuildError, UsageError

_OURS = re.compile(
    r"beam_jobs\.errors\.(BuildError|UsageError): (.*?)"
    r"(?=\s*\[while running '|\n\s*\n|\n\s+at \S+\(|\Z)",
    re.DOTALL,
)


def from_runner(error: Exception) -> BuildError:
    if isinstance(error, BuildError):
        return error
    if isinstance(error, grpc.FutureTimeoutError):
        return BuildError(
            "The job server did not answer. Check that it runs, at the address in --job_endpoint."
        )
    text = str(error)
    if found := _OURS.findall(text):
        name, message = found[-1]
        return (UsageError if name == "UsageError" else BuildError)(message.strip())
    lines = [line for line in text.splitlines() if line.strip() and not line[0].isspace()]
    return BuildError(
        f"The runner failed the job: {lines[-1][:1000] if lines else type(error).__name__}\n"
        "Its own logs, and --verbose, say more. If workers died, give them more memory. "
        "The same command goes on from the work that is finished."
    )
