import itertools

import pytest
import tokenizers

from ragc.errors import DTypeError, ModelError, RagcError
from ragc.models import bert
from tiny_bert import CONFIG, POSITIONS, TOKENIZER, ids_of, write_json, write_sentence_settings


def tokenize(folder, *texts):
    return bert.load_tokenizer(folder)(texts).tolist()


def test_rows_are_not_padded(model_folder):
    expected = [ids_of("the cat ##s sat ."), ids_of(""), ids_of("dog")]
    assert tokenize(model_folder, "the cats sat.", "", "dog") == expected


@pytest.mark.parametrize(
    ("max_seq_length", "model_max_length", "expected"),
    [
        (None, None, POSITIONS),
        (None, 10**30, POSITIONS),
        (None, 9, 9),
        (12, 9, 12),
        (1000, None, POSITIONS),
    ],
)
def test_the_maximum_length(model_folder, max_seq_length, model_max_length, expected):
    write_sentence_settings(model_folder, max_seq_length=max_seq_length)
    write_json(model_folder / "tokenizer_config.json", {"model_max_length": model_max_length})
    assert tokenize(model_folder, "dog " + "cat " * 10**5) == [
        ids_of("dog " + "cat " * (expected - 3))
    ]


def test_case_is_kept_unless_a_setting_says_otherwise(model_folder):
    assert tokenize(model_folder, "Cat") == [ids_of("[UNK]")]
    write_sentence_settings(model_folder, do_lower_case=True)
    assert tokenize(model_folder, "Cat") == [ids_of("cat")]


def test_the_tokenizers_own_options_override_its_normalizer(model_folder):
    options = {"do_lower_case": True, "strip_accents": True}
    write_json(model_folder / "tokenizer_config.json", options)
    assert tokenize(model_folder, "Thé") == [ids_of("the")]


@pytest.mark.parametrize(("texts", "message"), [("cat", "list of texts"), (["a", 3], "text 1")])
def test_input_that_is_no_list_of_texts(model_folder, texts, message):
    with pytest.raises(DTypeError, match=message):
        bert.load_tokenizer(model_folder)(texts)


@pytest.mark.parametrize(
    ("filename", "contents"),
    [
        ("tokenizer.json", TOKENIZER | {"model": {"type": "Unknown"}}),
        ("tokenizer_config.json", {"truncation_side": "left"}),
    ],
)
def test_an_unusable_tokenizer(model_folder, filename, contents):
    write_json(model_folder / filename, contents)
    with pytest.raises(ModelError, match=filename):
        bert.load_tokenizer(model_folder)


@pytest.mark.parametrize(
    ("texts", "message"), [(["cat", "a\ud800"], "text 1 holds"), (None, "list of texts")]
)
def test_what_is_not_text_is_refused(model_folder, texts, message):
    with pytest.raises(RagcError, match=message):
        bert.load_tokenizer(model_folder)(texts)


def test_a_prompt_is_lowered_and_truncated_with_the_text(model_folder):
    write_sentence_settings(model_folder, do_lower_case=True, max_seq_length=5)
    ids = bert.load_tokenizer(model_folder)(["dog", "cat sat ."], prompt="The ")
    assert ids.tolist() == [ids_of("the dog"), ids_of("the cat sat")]


def test_a_pair_and_its_segments(model_folder):
    inputs = bert.load_tokenizer(model_folder).pairs([("the cat", "dog"), ["", ""]])
    assert inputs["ids"].tolist() == [ids_of("the cat [SEP] dog"), ids_of("[SEP]")]
    assert inputs["segments"].tolist() == [[0, 0, 0, 0, 1, 1], [0, 0, 1]]


@pytest.mark.parametrize("max_length", [10, 11])
@pytest.mark.parametrize("processor", ["BertProcessing", "RobertaProcessing"])
def test_pairs_are_truncated_as_the_library_does(model_folder, processor, max_length):
    stage = TOKENIZER["post_processor"] | {"type": processor}
    if processor == "RobertaProcessing":
        stage |= {"trim_offsets": True, "add_prefix_space": False}
    write_json(model_folder / "tokenizer.json", TOKENIZER | {"post_processor": stage})
    write_json(model_folder / "tokenizer_config.json", {"model_max_length": max_length})
    tokenizer = bert.load_tokenizer(model_folder)
    library = tokenizers.Tokenizer.from_str(tokenizer.attachments["tokenizer.json"].decode())
    library = library.compile() if hasattr(library, "compile") else library

    letters = "a b c d e f g h i j k l m n"
    lengths = itertools.product(range(14), repeat=2)
    pairs = [(letters[: 2 * m], letters[::-1][: 2 * n]) for m, n in lengths]
    inputs, expected = tokenizer.pairs(pairs), library.encode_batch(pairs)
    assert inputs["ids"].tolist() == [each.ids for each in expected]
    assert inputs["segments"].tolist() == [each.type_ids for each in expected]


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ("ab", "list of pairs"),
        (("ab", "cd"), "pair 0 is of type str"),
        ([("a", "b"), ("a", "b", "c")], "pair 1 must hold 2 texts, not 3"),
        ([("a", None)], "pair 0 is of type NoneType"),
        ([("a\ud800", "b")], "pair 0 holds"),
    ],
)
def test_what_is_no_pair_of_texts(model_folder, pairs, message):
    with pytest.raises(RagcError, match=message):
        bert.load_tokenizer(model_folder).pairs(pairs)


@pytest.mark.parametrize(("add_prefix_space", "start"), [(None, []), (True, ["Ġ"])])
def test_a_byte_level_tokenizer_keeps_robertas_length(tmp_path, add_prefix_space, start):
    vocabulary = ["<s>", "<pad>", "</s>", "a", "Ġ", "Ã", "©", "Ã©"]
    level = {"add_prefix_space": False, "trim_offsets": True}
    description = TOKENIZER | {
        "normalizer": None,
        "pre_tokenizer": {"type": "ByteLevel", **level},
        "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]}
        | level,
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(vocabulary)},
            "merges": ["Ã ©"],
        },
    }
    write_json(tmp_path / "config.json", CONFIG | {"model_type": "roberta"})
    write_json(tmp_path / "tokenizer.json", description)
    write_json(tmp_path / "tokenizer_config.json", {"add_prefix_space": add_prefix_space})
    short, long = tokenize(tmp_path, "é a", "a" * 10**5)
    assert [vocabulary[each] for each in short] == ["<s>", *start, "Ã©", "Ġ", "a", "</s>"]
    assert len(long) == POSITIONS - 2
