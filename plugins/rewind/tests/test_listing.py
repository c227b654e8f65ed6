import os
import random
import shutil
import time
from contextlib import suppress

import pytest

from harness_plugin_files.timestamps import tick
from harness_plugin_files.walk import walk
from harness_plugin_rewind.listing import Listing


@pytest.mark.parametrize("seed", range(3))
def test_a_reused_listing_always_equals_a_new_walk(workspace, seed):
    chance, listing = random.Random(seed), Listing(workspace, 1000, [])

    def somewhere():
        return workspace.joinpath(*chance.choices("abc", k=chance.randint(1, 3)))

    changes = [
        lambda: somewhere().mkdir(parents=True),
        lambda: somewhere().mkdir(parents=True),
        lambda: somewhere().touch(),
        lambda: somewhere().unlink(),
        lambda: shutil.rmtree(somewhere()),
        lambda: somewhere().rename(somewhere()),
        lambda: (somewhere().parent / ".gitignore").write_text(chance.choice(["a", "b/", "!a", "", "*"])),
        lambda: (somewhere().parent / ".gitignore").unlink(),
        lambda: (somewhere() / ".git").mkdir(),
    ]
    for _ in range(70):
        for change in chance.choices(changes, k=4):
            with suppress(OSError):
                change()
        if chance.random() < 0.5:  # Or nothing would be old enough to reuse.
            time.sleep(tick(workspace.stat()) * 1.1)
        walked = [(os.path.relpath(found.entry.path, workspace), found.ignored) for found in walk(workspace)]
        listing.refresh()
        assert sorted(listing.paths.items()) == sorted(walked)
