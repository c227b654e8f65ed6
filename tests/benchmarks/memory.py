"""How well and how fast the memory searches: `python tests/benchmarks/memory.py [development] [test] [speed] [empty]`.

It needs Debian's python3.11-doc and fastembed. Its databases are kept in ~/.cache/harness-memory/benchmark.
The part `boolq` needs BOOLQ, the path of that set's dev.jsonl. With REWRITER, a model, rewriting is measured too.
QUESTIONS limits a set to its first so many.
"""

import asyncio
import json
import os
import random
import re
import statistics
import sys
import tempfile
import time
from array import array
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import apsw
import numpy

from harness_core import Harness
from harness_core.testing import ScriptedModel
from harness_plugin_memory import Embedder, Settings, changes, ranking, rerankers, vectors
from harness_plugin_memory.database import SQLiteDatabase
from harness_plugin_memory.embedders import MINILM, Local
from harness_plugin_memory.indexer import Indexer
from harness_plugin_memory.ingest import Ingestion
from harness_plugin_memory.memory import Found, Memory
from harness_plugin_memory.rewriting import rewrite
from harness_plugin_memory.splitting import split

DOCS = Path("/usr/share/doc/python3.11/html/_sources")
PARTS = ["tutorial", "faq", "howto", "reference"]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "harness-memory/benchmark"
HEADING = re.compile(r"""^(.*\w.*)\n([=\-~^*"#+'])\2{3,}$""", re.MULTILINE)
CHUNKS, DIMENSIONS = 100_000, 384


def section(label):
    """The file and the lines of `page#heading`."""
    page, _, title = label.partition("#")
    text = (path := DOCS / f"{page}.rst.txt").read_text()
    found = [(heading[1].strip(), text.count("\n", 0, heading.start()) + 1) for heading in HEADING.finditer(text)]
    titles, starts = zip(*found, ("", text.count("\n") + 1), strict=True)
    at = titles.index(title)
    return str(path), range(starts[at], starts[at + 1])


def questions(name):
    text = Path(__file__).with_name("memory_questions.txt").read_text()
    lines = text.split(f"\n[{name}]\n")[1].split("\n\n")[0].splitlines()
    pairs = [line.split(" => ") for line in lines]
    return {question: [section(label) for label in labels.split(" | ")] for question, labels in pairs}


def answers(hit, sections):
    """Whether the passage overlaps one of the sections."""
    last = hit.start + hit.text.count("\n")
    return any(hit.path == path and hit.start < lines.stop and last >= lines.start for path, lines in sections)


async def compare_stages(memory, asked):
    """`asked` has, for each question, a function that tells whether a hit answers it."""
    asked = dict(islice(asked.items(), int(os.environ.get("QUESTIONS", len(asked)))))
    space, _ = await memory.indexer.embed(["size"])
    await memory.indexer.fill(memory.database, space)
    reranking = rerankers.Reranking(rerankers.Local(rerankers.MS_MARCO), 600)

    async def by_vector(question):
        ranked = (await memory.by_vector(question, ["passage"], False)).values()
        return Found(await memory.database.read(partial(ranking.fuse, kind="passage", rankings=ranked, limit=5)))

    async def measure(stage, search):
        places, times = [], []
        for question, is_answer in asked.items():
            start, found = time.perf_counter(), await search(question)
            times.append(time.perf_counter() - start)
            assert not found.warning, found.warning
            places.append(next((place for place, hit in enumerate(found.hits, 1) if is_answer(hit)), 0))
        mrr = sum(1 / place for place in places if place) / len(places)
        scores = f"hit@1 {places.count(1)}, hit@5 {sum(map(bool, places))}, MRR@5 {mrr:.2f}"
        print(f"  {stage}: {scores}, median {statistics.median(times) * 1000:.0f} ms", flush=True)

    await measure("keyword", Memory(memory.database, None, 0.4).search)
    await measure("vector", by_vector)
    await measure("fused", memory.search)
    await measure("fused, reranked", Memory(memory.database, memory.indexer, 0.4, reranking).search)
    if model := os.environ.get("REWRITER"):
        harness = Harness(model, store=":memory:")
        async with harness, harness.open("benchmark", create=True, connect=True) as run:
            rewrites = {}

            async def rewritten(question):
                rewrites[question] = await rewrite(run, question, Settings(rewrite_timeout=60))
                return await memory.search(question, rewrites=rewrites[question])

            await measure("fused, rewritten", rewritten)
            print(f"  {sum(map(bool, rewrites.values()))} questions were rewritten, with {run.usage}", flush=True)


def opened(name):
    return Memory(SQLiteDatabase(CACHE / f"{name}.db"), Indexer(Local(), MINILM, 600), 0.4)


async def quality(name):
    memory, asked = opened("documentation"), questions(name)
    async with Harness(store=":memory:", only=[]) as harness, harness.open("benchmark", create=True) as run:
        await Ingestion(run, memory.database, 1 << 24).add([str(DOCS / part) for part in PARTS])
    print(f"{name}: {len(asked)} model-labelled questions")
    await compare_stages(memory, {question: partial(answers, sections=each) for question, each in asked.items()})


async def boolq():
    """Each question of BoolQ's development set comes with the paragraph that its annotators chose as the answer."""
    rows = [json.loads(line) for line in Path(os.environ["BOOLQ"]).read_text().splitlines()]
    paths = {passage: f"/{number}" for number, passage in enumerate(dict.fromkeys(row["passage"] for row in rows))}
    memory = opened("boolq")

    def build(records):
        for passage, path in () if records.digests() else paths.items():
            changes.put_file(records, path, "", split(path, passage))

    await memory.database.write(build)
    asked = {row["question"]: paths[row["passage"]] for row in random.Random(0).sample(rows, 100)}
    print(f"boolq: {len(asked)} questions, {len(paths)} paragraphs")
    await compare_stages(
        memory, {question: lambda hit, path=path: hit.path == path for question, path in asked.items()}
    )


class Synthetic(Embedder):
    name = "synthetic"
    random = numpy.random.default_rng(1)

    async def embed(self, model, texts, *, query):
        return self.random.random((len(texts), DIMENSIONS)).tolist()


async def speed():
    """Random vectors over real text: the whole documentation, repeated until there is enough."""
    memory = Memory(SQLiteDatabase(CACHE / "large.db"), Indexer(Synthetic(), "", 600), 0.4)

    def build(records):
        passages = [each for path in sorted(DOCS.rglob("*.txt")) for each in split(str(path), path.read_text())]
        changes.put_file(records, "/documentation", "", list(islice(cycle(passages), CHUNKS)))

    if not await memory.database.read(lambda records: records.digests()):
        await memory.database.write(build)
    space, (vector,) = await memory.indexer.embed(["size"])
    await memory.indexer.fill(memory.database, space)

    db = apsw.Connection(str(memory.database.path))
    vectors.load(db)
    assert db.execute("SELECT count(*) FROM passage_vectors_1").get == CHUNKS
    bare_query = "SELECT rowid, distance FROM passage_vectors_1 WHERE vector MATCH ? AND k = 5"
    bare, ours, stalls = [], [], []

    async def tick():
        while True:
            before = time.perf_counter()
            await asyncio.sleep(0.001)
            stalls.append(time.perf_counter() - before - 0.001)

    for question in questions("test"):  # In turns, so that both meet the same load.
        start = time.perf_counter()
        db.execute(bare_query, (array("f", vector).tobytes(),)).fetchall()
        bare.append(time.perf_counter() - start)
        ticker, start = asyncio.create_task(tick()), time.perf_counter()
        assert len((await memory.search(question)).hits) == 5
        ours.append(time.perf_counter() - start)
        ticker.cancel()
    print(f"{CHUNKS:,} passages, {DIMENSIONS} dimensions, {len(ours)} searches")
    for label, measure in {
        "median": statistics.median,
        "p90": lambda times: statistics.quantiles(times, n=10)[-1],
    }.items():
        one, other = measure(bare) * 1000, measure(ours) * 1000
        print(f"  {label}: bare sqlite-vec {one:.1f} ms, fused search {other:.1f} ms, {other / one:.2f}x")
    print(f"  the event loop's longest stall: {max(stalls) * 1000:.1f} ms")


async def empty():
    """What the plugin adds to a run when the memory is empty."""
    times = {"without": [], "with": []}
    make = partial(Harness, ScriptedModel(then="Done."), store=":memory:")
    async with make(only=[]) as without, make(only=["memory"]) as with_memory:
        for _ in range(500):
            for label, harness in {"without": without, "with": with_memory}.items():
                start = time.perf_counter()
                await harness.run("Go")
                times[label].append(time.perf_counter() - start)
    print("a run, empty memory: " + ", ".join(f"{k} {statistics.median(v) * 1000:.2f} ms" for k, v in times.items()))


if __name__ == "__main__":
    parts = {name: partial(quality, name) for name in ("development", "test")} | {"speed": speed, "empty": empty}
    with tempfile.TemporaryDirectory() as os.environ["HARNESS_HOME"]:
        for name in sys.argv[1:] or parts:
            asyncio.run((parts | {"boolq": boolq})[name]())
