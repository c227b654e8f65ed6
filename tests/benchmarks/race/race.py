#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp", "orjson"]
# ///
"""Run this project and its peers on the same scripted work, in turn, and print a table.

    race.py --ours .venv/bin/python [--cases loop,fanout] [--who ours,aihf] [--bare] [--runs 3]

Each peer gets its own virtual environment under ~/.cache/harness-race on first use.
Figures are medians. A run that does not finish its script, call for call, has none.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
import uuid
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path.home() / ".cache" / "harness-race"
PEERS = {
    "floor": ["openai[aiohttp]"],
    "aihf": ["ai-harness-framework"],
    "maf": ["agent-framework-core", "agent-framework-openai"],
    "pydantic_harness": ["pydantic-ai-slim[openai]", "pydantic-ai-harness[coder,skills]>=1.1"],
    "openai_agents": ["openai-agents"],
    "deep_agents": ["deepagents", "langchain-openai", "langgraph-checkpoint-sqlite"],
    "agno_agent": ["agno", "openai", "sqlalchemy[asyncio]"],
}
DEFAULTS = {"steps": 0, "chunks": 20, "delay": 0, "window": 0, "meter": False, "sessions": 1, "result_bytes": 2000}
CASES = {
    "cold": {},
    "short": {"steps": 20},
    "loop": {"steps": 200},
    "long": {"steps": 1000, "result_bytes": 400},
    "stream": {"chunks": 20_000},
    "fanout": {"sessions": 200, "steps": 10, "delay": 0.2},
    "bill": {"steps": 150, "window": 64_000, "meter": True, "result_bytes": 8000},
}


def python_of(peer):
    python = CACHE / peer / "bin" / "python"
    if not (CACHE / peer / "ready").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "--python", "3.11", CACHE / peer], check=True)
        subprocess.run(
            ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", python, *PEERS[peer]], check=True
        )
        (CACHE / peer / "ready").touch()
    return python


def start_stub():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    stub = subprocess.Popen([sys.executable, HERE / "stub.py", str(port)], stderr=subprocess.DEVNULL)
    while stub.poll() is None:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return stub, port
        time.sleep(0.05)
    sys.exit("the stub did not start")


def run_once(python, who, job, port, timeout):
    """One process on one case: its figures, or a line saying why there are none."""
    run = f"http://127.0.0.1:{port}/runs/{uuid.uuid4().hex}"
    urllib.request.urlopen(run, json.dumps(job).encode())
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryFile("w+") as log:
        env = {"PATH": os.environ["PATH"], "HOME": home, "PYTHONDONTWRITEBYTECODE": "1"}
        started = time.perf_counter()
        child = subprocess.Popen(
            [python, HERE / "drivers" / f"{who}.py", json.dumps({**job, "url": run + "/v1"})],
            cwd=home,
            env=env,
            stdout=log,
            stderr=log,
        )
        timer = threading.Timer(timeout, child.kill)
        timer.start()
        _, status, usage = os.wait4(child.pid, 0)
        timer.cancel()
        total = time.perf_counter() - started
        disk = sum(path.stat().st_size for path in Path(home).rglob("*") if path.is_file())
        log.seek(0)
        last = (log.read().strip().splitlines() or [""])[-1]
    stats = json.load(urllib.request.urlopen(run))
    calls = job["steps"] * job["sessions"]
    if total >= timeout:
        return f"over {timeout} s, at call {stats['calls']} of {calls}"
    if status or stats["calls"] != calls or stats["answers"] != job["sessions"]:
        why = f"{stats['rejected']} requests rejected" if stats["rejected"] else last[:110]
        return f"stopped at call {stats['calls']} of {calls}: {why}"
    result = json.loads(last)
    if result["deltas"] < job["chunks"] * job["sessions"] * 0.9:
        return "did not stream"
    figures = {
        "cpu_s": result["cpu"],
        "wall_s": result["wall"],
        "process_s": total,
        "peak_mb": usage.ru_maxrss / 1024,
        "disk_mb": disk / 1e6,
        "first_prompt": stats["first_prompt"],
    }
    if job["meter"]:
        cached = stats["prompt"] - stats["uncached"]
        figures |= {
            "billed_k": (stats["uncached"] + cached / 10) / 1000,
            "cached_pct": 100 * cached / stats["prompt"],
            "mean_prompt": stats["prompt"] / stats["requests"],
            **{key: stats[key] for key in ("summaries", "rejected", "task_lost")},
        }
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ours", help="a Python that has this project installed")
    parser.add_argument("--who", help="comma-separated drivers (default: all)")
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--set", default="{}", help='JSON that changes each case, e.g. {"steps": 77}')
    parser.add_argument("--bare", action="store_true", help="each one's plain loop, without batteries or storage")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--timeout", type=int, default=120, help="seconds for one run")
    parser.add_argument("--json", action="store_true", help="a JSON line a row")
    args = parser.parse_args()
    names = args.who.split(",") if args.who else ["ours"] * bool(args.ours) + list(PEERS)
    pythons = {who: os.path.abspath(args.ours) if who == "ours" else python_of(who) for who in names}

    stub, port = start_stub()
    try:
        for case in args.cases.split(","):
            job = {**DEFAULTS, **CASES[case], **json.loads(args.set), "full": not args.bare}
            runs, failed = {who: [] for who in names}, {}
            for _ in range(args.runs):
                for who in (name for name in names if name not in failed):
                    outcome = run_once(pythons[who], who, job, port, args.timeout)
                    if isinstance(outcome, str):
                        failed[who] = {"failed": outcome}
                    else:
                        runs[who].append(outcome)
            for who in names:
                row = failed.get(who) or {k: round(statistics.median(r[k] for r in runs[who]), 3) for k in runs[who][0]}
                text = f"{case:7} {who:17} " + "  ".join(f"{key}={value}" for key, value in row.items())
                print(json.dumps({"case": case, "who": who, **row}) if args.json else text, flush=True)
    finally:
        stub.terminate()


if __name__ == "__main__":
    main()
