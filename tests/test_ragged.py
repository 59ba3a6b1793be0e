import numpy as np
import pytest

import upcreek
from tests.support.programs import declare, op, write_model
from upcreek import InputError, Ragged


@pytest.fixture(scope="module", params=["reference", "cpu"])
def embedding(tmp_path_factory, request):
    """Gives the row [2 i, 2 i + 1] for each word i below 5."""
    lookup = op("lookup_table", {"Ids": "words", "W": "table"}, {"Out": "vectors"})
    inputs = {"words": declare([-1, 1], "int64", levels=1)}
    table = np.arange(10, dtype=np.float32).reshape(5, 2)
    folder = write_model(tmp_path_factory.mktemp("model"), [lookup], inputs, ["vectors"], {"table": table})
    return upcreek.load(folder, device=request.param)


WORDS = np.array([[4], [0], [2], [1]])


def test_offsets_lengths_and_lists_describe_the_same_sequences():
    made = [
        Ragged([1, 2, 3], np.array([[0, 2, 2, 3]], np.int32)),
        Ragged.from_lengths([1, 2, 3], [[2, 0, 1]]),
        Ragged.from_list([[1, 2], [], [3]]),
    ]
    for ragged in made:
        assert (ragged.offsets, ragged.lengths, ragged.data.dtype.kind) == ([[0, 2, 2, 3]], [[2, 0, 1]], "i")
        assert [part.tolist() for part in ragged.to_list()] == [[1, 2], [], [3]]


def test_a_list_of_ragged_adds_a_level():
    documents = Ragged.from_list([Ragged.from_list([[1, 2], [3]]), Ragged.from_list([[4, 5, 6]])])
    assert documents.offsets == [[0, 2, 3], [0, 2, 3, 6]]
    assert [[part.tolist() for part in parts] for parts in documents.to_list()] == [[[1, 2], [3]], [[4, 5, 6]]]


def test_numpy_sees_the_rows():
    ragged = Ragged(WORDS, [[0, 4]])
    assert np.asarray(ragged) is WORDS
    assert not np.shares_memory(np.array(ragged), WORDS)
    assert repr(ragged) == "Ragged(int64[4, 1], offsets=[[0, 4]])"


@pytest.mark.parametrize("offsets", [[0, 1, 4], [[0, 1.5, 4]], [[[0, 4]]], [[0, [1], 4]], "04", None])
def test_offsets_must_be_levels_of_integers(offsets):
    with pytest.raises(InputError, match="list of levels"):
        Ragged(WORDS, offsets)


def test_separate_sequences_are_sent_to_from_list():
    with pytest.raises(InputError, match="from_list"):
        Ragged([[1, 2], [3]], [[0, 2, 3]])


@pytest.mark.parametrize("sequences", [[], [1, 2], [np.ones((1, 2)), np.ones((1, 3))], [Ragged([1], [[0, 1]]), [2]]])
def test_from_list_refuses_sequences_that_do_not_join(sequences):
    with pytest.raises(InputError, match="sequences"):
        Ragged.from_list(sequences)


@pytest.mark.parametrize("offsets", [[[0, 1, 4]], [[0, 0, 4, 4]], [[0, 1, 3], [0, 2, 2, 4]]])
def test_a_run_gives_the_offsets_back(embedding, offsets):
    (vectors,) = embedding.run({"words": Ragged(WORDS, offsets)})
    assert vectors.offsets == offsets
    assert vectors.data.tolist() == [[8, 9], [0, 1], [4, 5], [2, 3]]


def test_a_batch_may_have_no_sequences(embedding):
    (vectors,) = embedding.run(Ragged(WORDS[:0], [[0]]))
    assert (vectors.data.shape, vectors.to_list()) == ((0, 2), [])


@pytest.mark.parametrize(
    ("offsets", "complaint"),
    [
        ([[1, 3]], "must start at 0; for lengths, use Ragged.from_lengths"),
        ([[]], "must start at 0"),
        ([[0, 3, 2, 4]], "decrease from 3 to 2"),
        ([[0, -1, 4]], "decrease from 0 to -1"),
        ([[0, 1, 3]], "end at 3, but there are 4 rows"),
        ([[0, 1, 5]], "end at 5, but there are 4 rows"),
        ([[0, 4], [0, 1, 4]], r"\(level 0\) end at 4, but there are 2 sequences in the next level"),
    ],
)
def test_a_run_refuses_offsets_that_do_not_describe_the_rows(embedding, offsets, complaint):
    with pytest.raises(InputError, match=f"offsets of input 'words'.*{complaint}"):
        embedding.run({"words": Ragged(WORDS, offsets)})


def test_offsets_are_checked_again_after_a_change(embedding):
    words = Ragged(WORDS, [[0, 1, 4]])
    embedding.run(words)
    words.offsets[0][-1] = 9
    with pytest.raises(InputError, match="end at 9"):
        embedding.run(words)


def test_a_scalar_cannot_have_offsets(embedding):
    with pytest.raises(InputError, match="no rows"):
        embedding.run(Ragged(3, [[0, 1]]))


@pytest.mark.parametrize("word", [5, -1])
def test_a_word_outside_the_table_is_refused(embedding, word):
    with pytest.raises(InputError, match="lookup_table"):
        embedding.run(Ragged([[0], [word]], [[0, 2]]))


def test_from_list_takes_a_generator():
    assert Ragged.from_list(np.ones(length) for length in (2, 1)).offsets == [[0, 2, 3]]
