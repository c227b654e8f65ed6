"""What memory does in every store. A subclass has a fixture `store`, which is the setting `memory.store`."""

import asyncio
import json

import pytest
from memory_helpers import answering, embedding_server, offered, remember, search, slash, use

from harness_core import UsageError
from harness_core.command import main
from harness_plugin_memory import changes, set_owner
from harness_plugin_memory.storage import Hit

PORTS = ["The port is 8080.", "The port is now 8081."]


def memory_of(harness):
    return harness.plugins.all["memory"].instance.memories.open("direct")


class MemoryContract:
    plugins = ("memory",)

    @pytest.fixture
    def make(self, make_harness, store):
        def make(model=None, **settings):
            options = {"model": model} if model else {}
            return make_harness(only=self.plugins, settings={"memory": {"store": store, **settings}}, **options)

        return make

    async def test_words_are_found_by_stem_part_and_script(self, make):
        facts = ["The servers live at db.example.com.", "Call parseInvoiceDate.", "Zoë runs the café.", "每周五备份"]
        async with make() as harness:
            assert (await use(harness, "search_memory", query="server")).text == "The memory is empty."
            await remember(harness, *facts)
        async with make() as harness:
            for query, fact in zip(["Which server?", "invoice", "cafe", "什么时候备份？"], facts, strict=True):
                assert await search(harness, query) == [fact]
            assert await search(harness, "example') & !%s \0 _") == await offered(harness, "Our server") == facts[:1]

    async def test_a_rare_word_outweighs_a_common_one(self, make):
        async with make() as harness:
            for text in ["otter pond", *(f"deploy note {number}" for number in range(6))]:
                await memory_of(harness).remember(text, 0, text)
            assert (await memory_of(harness).search("deploy otter")).hits[0].text == "otter pond"

    async def test_a_change_is_made_once_and_whole_or_not_at_all(self, make):
        def fail_halfway(records):
            records.delete_fact(2)
            changes.forget_fact(records, 10**30)

        async with make() as harness:
            memory = memory_of(harness)
            await memory.remember("old", 0, "a")
            assert {await memory.remember("new", 1, "b") for _ in "12"} == {"Forgot fact 1. Remembered as fact 2."}
            assert await memory.remember("NEW.", 0, "c") == "Already known, as fact 2."
            with pytest.raises(UsageError):
                await memory.database.write(fail_halfway)
            assert (await memory.fact(1), await memory.fact(2)) == (None, "NEW.")

    async def test_workers_that_start_together_lose_and_repeat_nothing(self, make):
        async def work(name):
            async with make() as harness:
                for number in range(4):
                    await memory_of(harness).remember(f"shared {number}", 0, f"{name} {number}")
                await memory_of(harness).remember(name, 0, name)

        await asyncio.gather(*map(work, "xyz"))
        async with make() as harness:
            facts = await memory_of(harness).database.read(lambda records: records.facts())
        assert [fact.id for fact in facts] == list(range(1, 8))

    async def test_owners_see_only_their_own(self, make):
        with embedding_server() as server:
            async with make(embedder="words", base_url=server.url) as harness:
                for owner in ("ann", "bob"):
                    await set_owner(harness, owner, owner)
                    await remember(harness, f"{owner} drives a car", session=owner)
                await use(harness, "remember", "bob", text="", replaces=1)
                assert await search(harness, "automobile", "ann") == ["ann drives a car"]
                assert await search(harness, "car", "bob") == []

    async def test_vectors_follow_the_texts_and_the_embedder(self, make):
        async with make() as harness:
            await remember(harness, "red car", "green tea")
        with embedding_server() as server:
            for server.size in (256, 64):
                async with make(embedder="words", base_url=server.url) as harness:
                    assert await search(harness, "automobile") == ["red car"]
            async with make(embedder="words", base_url=server.url) as harness:
                await use(harness, "remember", text="blue vehicle", replaces=1)
                assert await search(harness, "automobile") == ["blue vehicle"]

    def test_files_are_added_refreshed_and_forgotten(self, store, workspace, monkeypatch, capsys):
        def memory(*arguments):
            assert main(["memory", *arguments, *(["--set", f"memory.store={store}"] if store else [])]) == 0
            return capsys.readouterr().out

        monkeypatch.chdir(workspace)
        for name in "ab":
            (workspace / f"{name}.md").write_text("otter")
        memory("add", ".")
        (workspace / "a.md").write_text("\nbadger")
        assert "1 indexed, 1 unchanged" in memory("add")
        found = json.loads(memory("search", "--json", "badgers"))
        assert found == {"file": str(workspace / "a.md"), "line": 2, "text": "badger"}
        memory("forget", "b.md")
        assert memory("search", "otter") == ""
        memory("forget", "--all")
        assert memory("list") == ""

    async def test_a_passage_is_offered_only_if_it_shares_enough_words(self, make):
        async with make() as harness:
            memory = memory_of(harness)
            await memory.database.write(lambda records: changes.put_file(records, "/a", "", [(1, "renew the keys")]))
            assert (await memory.search("renewing keys", strict=True)).hits
            assert not (await memory.search("piano keys", strict=True)).hits

    async def test_an_episode_keeps_its_outcome(self, make):
        async with make(episodes=True) as harness:
            await use(harness, "record_episode", task="Upgrade numpy", outcome="failure", lesson="Pin scipy first.")
            found = json.loads((await use(harness, "search_memory", query="numpy")).text.splitlines()[1])
        assert (found["outcome"], found["text"]) == ("failure", "Task: Upgrade numpy\nLesson: Pin scipy first.")

    async def test_consolidations_are_undone_one_by_one(self, make):
        merges = [{"merges": [{"ids": ids, "text": f"Port {ids}"}]} for ids in ([1, 2], [3, 4])]
        async with make(answering(*merges)) as harness:
            await remember(harness, *PORTS)
            assert f"replaces: {PORTS[0]}" in await slash(harness, "consolidate")
            await remember(harness, "The port is open.")
            await slash(harness, "consolidate")
            assert await search(harness, "port") == ["Port [3, 4]"]
            await slash(harness, "undo")
            assert set(await search(harness, "port")) == {"Port [1, 2]", "The port is open."}
            await slash(harness, "undo")
            assert set(await search(harness, "port")) == {*PORTS, "The port is open."}
            with pytest.raises(UsageError, match="no consolidation"):
                await slash(harness, "undo")

    async def test_a_merge_does_not_bring_back_a_fact_that_was_forgotten_meanwhile(self, make):
        def work(records):
            for text in PORTS:
                changes.add_if_new(records, Hit("fact", 0, text))
            old = records.facts()
            records.delete_fact(1)
            return changes.merge(records, old, "merged", 0), [fact.text for fact in records.facts()]

        async with make() as harness:
            assert await memory_of(harness).database.write(work) == (None, PORTS[1:])
