"""The corpus, the cache, the order of examples and their padding."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import support, toy
from tf_summarizer import InputError
from tf_summarizer.config import Config, Train
from tf_summarizer.data.batching import MicroBatcher, chunks, field_lengths
from tf_summarizer.data.cache import cache_folder, cached
from tf_summarizer.data.corpus import Corpus
from tf_summarizer.data.order import Order
from tf_summarizer.data.shapes import Shapes

LENGTHS = st.lists(st.integers(1, 300), min_size=1, max_size=120)
quick = settings(derandomize=True, deadline=None, max_examples=60)


def pairs(sources, targets):
    return [
        {"source": np.full(source, index, np.int32), "target": np.full(target, index, np.int32)}
        for index, (source, target) in enumerate(zip(sources, targets, strict=True))
    ]


def micro_batches(batch):
    """Each one's fields, and how many tokens the layers see of each field."""
    found = []
    for index, (first, last) in enumerate(itertools.pairwise(batch["starts"])):
        fields = {
            name: batch["fields"][name][first:last, : own[index]] for name, own in batch["widths"].items()
        }
        packed = {name: own[index] for name, own in batch["capacities"].items()}
        found.append((list(fields.values()), [packed.get(name, ids.size) for name, ids in fields.items()]))
    return found


@quick
@given(LENGTHS, st.integers(1, 9), st.integers(0, 99), st.booleans(), st.sampled_from([0, 1, 200_000]))
def test_each_epoch_has_every_example_once_and_any_step_can_come_first(lengths, size, seed, group, epoch):
    def new_order():
        return Order(np.array(lengths), size, seed, group)

    order = new_order()
    steps = range(epoch * order.steps_per_epoch, (epoch + 1) * order.steps_per_epoch)
    order.examples(0)
    updates = [order.examples(step).tolist() for step in steps]
    assert sorted(index for update in updates for index in update) == list(range(len(lengths)))
    assert all(len(update) == size for update in updates[:-1])
    assert new_order().examples(steps[-1]).tolist() == updates[-1]


def test_grouping_cuts_padding_but_epochs_still_differ():
    lengths = np.random.default_rng(0).integers(50, 400, 800)

    def padded(group):
        order = Order(lengths, 8, 0, group)
        return sum(8 * lengths[order.examples(step)].max() for step in range(100)) / lengths.sum()

    assert padded(True) < 1.07 < 1.4 < padded(False)
    order = Order(lengths, 8, 0, True)
    assert len({frozenset(order.examples(step).tolist()) for step in range(200)}) > 190


@quick
@given(LENGTHS, st.integers(1, 9), st.none() | st.integers(1, 900))
def test_micro_batches_hold_every_token_within_their_limits(lengths, size, budget):
    examples = [{"ids": np.full(length, index, np.int32)} for index, length in enumerate(lengths)]
    seen = []
    for (ids,), _ in micro_batches(MicroBatcher(size, budget).collate(examples, lengths, examples[0])):
        assert len(ids) <= size and (
            budget is None or len(ids) == 1 or len(ids) * (ids >= 0).sum(1).max() <= budget
        )
        seen += [row[row >= 0].tolist() for row in ids]
    assert seen == [example["ids"].tolist() for example in examples]


@quick
@given(LENGTHS, st.integers(1, 9), st.integers(1, 40))
def test_eight_shapes_hold_every_token_of_batches_that_they_were_not_planned_for(lengths, size, planned):
    examples = pairs(lengths, lengths[::-1])
    sample = [field_lengths(rows, examples[0]) for rows in chunks(examples, size)][:planned]
    shapes = Shapes(sample, dict.fromkeys(examples[0], max(lengths)), examples[0])
    found = micro_batches(MicroBatcher(size, shapes=shapes).collate(examples, lengths, examples[0]))
    assert len({(*(ids.shape for ids in fields), *sizes) for fields, sizes in found}) <= 8
    assert all((ids >= 0).sum() <= room for each in found for ids, room in zip(*each, strict=True))
    for side, name in enumerate(examples[0]):
        seen = [row[row >= 0].tolist() for fields, _ in found for row in fields[side] if row[0] >= 0]
        assert seen == [example[name].tolist() for example in examples]


def test_a_compiled_run_packs_only_the_field_whose_lengths_vary():
    random = np.random.default_rng(0)
    examples = pairs(random.integers(490, 513, 400), random.integers(5, 200, 400))
    feed = toy.trainer(examples, xla=True).feed
    batches = [feed.replica_batches(step)[0] for step in range(300, 350)]
    assert all(list(batch["capacities"]) == ["target"] for batch in batches)
    room = sum(sum(sizes) for batch in batches for _, sizes in micro_batches(batch))
    assert 1 < room / sum(len(ids) for example in examples for ids in example.values()) < 1.06


def test_the_cache_is_built_once_and_again_only_if_damaged():
    examples, builds = toy.examples(5), []

    def make():
        builds.append(None)
        return examples

    first = cached("a test", make)
    assert [example["ids"].tolist() for example in cached("a test", make)] == [
        each["ids"].tolist() for each in examples
    ]
    assert (len(builds), first.lengths().tolist()) == (1, [len(example["ids"]) for example in examples])
    (cache_folder() / first.key / "ids.values").write_bytes(b"cut")
    assert cached("a test", make)[4]["ids"].tolist() == examples[4]["ids"].tolist()
    assert len(builds) == 2


def test_the_held_out_slice_is_seeded_and_takes_copies_with_it():
    rows = support.rows(40)
    rows += [{**row, "document": row["document"].upper()} for row in rows]

    def split(seed):
        corpus = Corpus(Config(train=Train(seed=seed)), iter(rows))
        return [
            {record["document"].lower() for record in records}
            for records in (corpus.train(), corpus.validation)
        ]

    train, validation = split(0)
    assert (len(train), len(validation), train & validation) == (36, 4, set())
    assert split(0)[1] == validation != split(1)[1]


def test_one_row_cannot_both_train_and_validate():
    with pytest.raises(InputError, match="nothing to train on"):
        Corpus(Config(), support.rows(1))
