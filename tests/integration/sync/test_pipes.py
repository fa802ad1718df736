"""A source that can be read only once, and whose writer may be slow."""

import asyncio
import os
import select

from engine.sync.source import Source
from tests.support.waiting import until


async def test_a_read_that_is_given_up_loses_nothing_for_the_next():
    ours, theirs = os.pipe()
    source = Source([f"/dev/fd/{ours}"], None)

    async def write(data):
        os.write(theirs, data)
        await until(lambda: not select.select([ours], [], [], 0)[0])

    first = asyncio.create_task(source.files())
    await write(b"one ")
    first.cancel()  # As when the console opens another fleet.
    second = asyncio.create_task(source.files())
    for word in (b"two ", b"three ", b"four"):
        await write(word)
    os.close(theirs)
    for files in (await second, await source.files()):
        assert [file.data for file in files] == [b"one two three four"]
    os.close(ours)
