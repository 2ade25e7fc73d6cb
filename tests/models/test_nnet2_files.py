import codecs
import os
import random

import numpy as np
import pytest

import ragc as rc
import tiny_nnet2 as tiny
from ragc.models import nnet2
from ragc.models.nnet2.stored import read_model, written
from tiny_nnet2 import MODELS, SMALL, text_of

TEXT = text_of(SMALL)
WITH_PRIORS = f"<TransitionModel> \n<Topology> \n</TransitionModel> \n{TEXT} [ .1 .2 .3 .2 .2 ]"


def binary(text):
    """Kaldi's own binary files are compared in `tests/slow`."""
    return b"".join(written(read_model(text.encode())._replace(is_binary=True)))


def saved(data, folder):
    nnet2.parse(data).save(folder / "saved")
    return (folder / "saved").read_bytes()


@pytest.mark.parametrize("text", [WITH_PRIORS, *map(text_of, MODELS.values())], ids=len)
def test_saving_keeps_every_field_exactly(text, tmp_path):
    assert saved(binary(text), tmp_path) == binary(text)
    assert binary(saved(text.encode(), tmp_path).decode()) == binary(text)


def test_what_a_file_says():
    net = nnet2.parse(WITH_PRIORS.encode())
    assert (net.input_dim, net.output_dim, net.left_context, net.right_context) == (3, 5, 2, 1)
    np.testing.assert_allclose(net.priors, [0.1, 0.2, 0.3, 0.2, 0.2])
    np.testing.assert_equal(net.parameters["c1.linear"], SMALL[1][1]["LinearParams"])
    assert nnet2.parse(WITH_PRIORS.replace(".1 .2 .3 .2 .2", "").encode()).priors is None


@pytest.mark.parametrize(
    "change",
    [
        lambda data: codecs.BOM_UTF8 + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: b"\n" + data.replace(b"\n", b"\n \n") + b"\n\n",
        lambda data: data.replace(b" ", b"\t").rstrip(),
    ],
)
def test_text_as_editors_save_it(change, tmp_path):
    assert saved(change(TEXT.encode()), tmp_path) == saved(TEXT.encode(), tmp_path)


def test_fields_of_old_releases():
    old = [("Splice", {"InputDim": 2, "LeftContext": 2, "RightContext": 1})]
    text = text_of([*old, ("SumGroup", {"Sizes": [7, 1]})]).replace("</SumGroup", "<SumGroup")
    net = nnet2.parse(text.encode())
    assert (net.left_context, net.right_context, net.output_dim) == (2, 1, 2)


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ([*SMALL, ("Dct", {"Dim": 5})], "DctComponent is not a supported component, at line 14"),
        ([], "no components"),
        ([SMALL[0], SMALL[2]], r"component 1 \(SoftmaxComponent\): it takes 5 inputs, not 9"),
        ([("Tanh", {})], "it has no <Dim>"),
        ([("Tanh", {"Dim": 0})], "its width is not positive"),
        ([("Tanh", {"Dim": 2**40})], "does not fit in 32 bits"),
        ([("Tanh", {"Dim": "1,5"})], "expected an integer, but found '1,5'"),
        ([("Tanh", {"Width": 2})], "a field of TanhComponent, or its end, but found '<Width>'"),
        ([tiny.splice(3, [1, -1])], "do not ascend"),
        ([tiny.splice(3, [])], "no offsets"),
        ([tiny.splice(3, [-3, -2])], "context are 3 and -2"),
        ([tiny.splice(3, [0, 10_001])], "beyond 10000"),
        ([tiny.splice(3, [0], constant=3)], "constant part is 3 of 3"),
        ([tiny.pnorm(7, 2, 2)], "7 inputs are not 2 groups"),
        ([tiny.pnorm(4, 2, "nan")], "its p is nan"),
        ([tiny.block_affine(6, 5, 2)], "5 outputs are not 2 blocks"),
        ([("FixedAffine", tiny.weights(2, 3) | {"BiasParams": [1]})], "1 biases for 3 outputs"),
        ([("FixedLinear", {"CuMatrix": "[ 1 2\n3 ]"})], "rows of 1 and of 2 numbers"),
        ([("Permute", {"Reorder": [0, 0]})], "no permutation"),
        ([("SumGroup", {"Sizes": [3, -1]})], "size is not positive"),
        ([tiny.dropout(2, 1, 0)], "a share of 1.0"),
    ],
)
def test_a_wrong_model_is_refused_by_its_cause(components, message):
    with pytest.raises(rc.RagcError, match=f"cannot read the model: .*{message}"):
        tiny.network(components)


def test_other_files_are_refused(tmp_path):
    for data, message in [
        (b"", "it is empty"),
        (b"<Nnet3> \n", "the <Nnet> of an nnet2 model, but found '<Nnet3>'"),
        (TEXT.encode("utf-16"), "a model is binary or UTF-8"),
        (TEXT.encode() * 2, "expected the end of the file"),
    ]:
        with pytest.raises(rc.RagcError, match=message):
            nnet2.parse(data)
    with pytest.raises(rc.RagcError, match=r"final\.mdl: No such file"):
        nnet2.load(tmp_path / "final.mdl")
    with pytest.raises(rc.RagcError, match="the bytes of a model, not a str"):
        nnet2.parse(TEXT)


def test_a_wrong_path_is_refused():
    for function in nnet2.load, tiny.network(SMALL).save:
        for path, message in (None, "not a NoneType"), ("a\0", "null character"):
            with pytest.raises(rc.RagcError, match=message):
                function(path)


def test_priors_of_replaced_layers_matter_only_to_divide_by(tmp_path):
    data, feats = binary(WITH_PRIORS.replace(" .2 .3", " .5")), tiny.utterances([4], 3)
    tiny.assert_computes(nnet2.parse(data).compute(feats), SMALL, feats)
    assert saved(data, tmp_path) == data
    with pytest.raises(rc.RagcError, match="4 priors for 5 outputs"):
        nnet2.parse(data).compute(feats, divide_by_priors=True)


@pytest.mark.parametrize(
    "data", [WITH_PRIORS.encode(), binary(WITH_PRIORS)], ids=["text", "binary"]
)
def test_every_truncation_is_named(data):
    for size in range(1, len(data)):
        with pytest.raises(rc.RagcError, match=r"truncated|the file ends"):
            nnet2.parse(data[:size])


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        # Most bytes are weights, so aim at what follows a tag.
        at = data.find(b"> ", rng.randrange(len(data))) + rng.randrange(-3, 12)
        other = rng.randrange(len(data))
        words = b"0", b"-1", b"2147483647", b"nan", b"\xff\xff\xff\x7f", b"\0\0\0\x80", b"]"
        patch = rng.choice([*words, rng.randbytes(1), b"", data[other : other + 30]])
        data[at : at + rng.choice([0, 1, len(patch)])] = patch
    return bytes(data)


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_gives_a_graph():
    texts = [WITH_PRIORS, *map(text_of, MODELS.values())]
    files, accepted = [*map(str.encode, texts), *map(binary, texts)], 0
    for seed in range(*map(int, os.environ.get("RAGC_TEST_SEEDS", "0 1000").split())):
        rng = random.Random(seed)
        try:
            net = nnet2.parse(mutated(rng.choice(files), rng))
        except rc.RagcError as error:
            assert str(error).isprintable()
            continue
        assert net.graph().outputs["output"].shape[2] == net.output_dim
        accepted += 1
    assert accepted
