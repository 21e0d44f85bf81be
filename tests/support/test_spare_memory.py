"""A block is lent again only when nothing can still read it."""

import pickle

import numpy as np

from tabwise.support.spare_memory import SpareMemory


def test_a_block_that_is_free_again_is_used_again():
    memory = SpareMemory()
    np.frombuffer(memory.take(100_000), np.uint8)[:] = 7
    other = np.zeros(100_000, np.uint8)  # It would take the block's place, had that been freed.
    again = np.frombuffer(memory.take(90_000), np.uint8)
    assert (again == 7).all()
    assert not np.shares_memory(again, other)


def test_any_part_of_an_unpickled_array_keeps_its_values():
    rng, memory, kept = np.random.default_rng(0), SpareMemory(), []
    for _ in range(60):
        values, buffers = rng.random(rng.integers(1, 30_000)), []
        pickled = pickle.dumps(values, 5, buffer_callback=buffers.append)
        frame = memory.take(values.nbytes)
        frame[:] = buffers[0].raw()
        if rng.random() < 0.5:
            kept.append((pickle.loads(pickled, buffers=[frame])[1:][::2], values[1::2]))
        del frame
    assert kept
    assert all(np.array_equal(part, expected) for part, expected in kept)
