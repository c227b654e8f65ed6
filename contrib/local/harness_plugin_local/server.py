"""llama.cpp's server, as a process of its own, so that its crashes and its logging stay there.

It reads one line of JSON, prints its address, and lives until its stdin is closed, which a killed parent does too.
"""

import json
import os
import sys
import threading


def _end_with_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def main() -> None:
    """Read what to serve from standard input, and serve it until the parent ends."""
    given = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_end_with_parent).start()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Nothing that the library prints may pass for the address.

    import xllamacpp  # type: ignore[import-untyped]

    params = xllamacpp.CommonParams()
    params.model.path = given["path"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [given["key"]]
    params.ui = params.endpoint_slots = False
    params.n_ctx, params.chat_template = given["context"], given["template"]
    params.cache_ram_mib = 1024  # For prompts that are not in use. The default is 8 GB.
    params.verbosity = 1  # Errors.
    if given["threads"]:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = given["threads"]
    server = xllamacpp.Server(params)
    print(server.listening_address, file=answer, flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    try:
        main()
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
