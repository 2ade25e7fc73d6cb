"""A Kaldi nnet2 model, trained on ragged batches of utterances and run as a recipe would.

    python tutorials/speech.py [FOLDER]

The speech is made up: each phone is a spectrum that lasts a few frames, under heavy noise. One
frame says little, so the network must use its neighbours. It needs the extra `kaldi`, takes under a
minute, and leaves its files in FOLDER, by default build/speech.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import kaldi_native_io
import numpy as np

import ragc as rc
from ragc.models import nnet2

FEATURES, PHONES, NOISE = 13, 12, 2.0
EPOCHS, BATCH = 5, 4

rng = np.random.default_rng(0)
SPECTRA = rng.normal(size=(PHONES, FEATURES))


def speak(utterances):
    """Features (utterances, None, 13), and the phone of each frame."""
    phones = [rng.integers(PHONES, size=rng.integers(2, 30)) for _ in range(utterances)]
    labels = [np.repeat(each, rng.integers(6, 15, size=len(each))) for each in phones]
    feats = [rng.normal(SPECTRA[each], NOISE) for each in labels]
    return rc.array(feats, "float32"), rc.array(labels)


def component(kind, **fields):
    text = " ".join(f"<{name}> {value}" for name, value in fields.items())
    return f"<{kind}Component> {text} </{kind}Component>"


def bracketed(matrix):
    return "[ " + "\n".join(" ".join(map(str, row)) for row in matrix) + " ]"


def affine(inputs, outputs):
    linear, bias = rng.normal(0, inputs**-0.5, (outputs, inputs)), np.zeros((1, outputs))
    return component(
        "Affine", LearningRate=0.0005, LinearParams=bracketed(linear), BiasParams=bracketed(bias)
    )


def untrained_model():
    """A small time-delay network, in the text that Kaldi's `nnet-init` would write."""
    components = [
        component("Splice", InputDim=FEATURES, Context="[ -2 -1 0 1 2 ]", ConstComponentDim=0),
        affine(5 * FEATURES, 200),
        component("Pnorm", InputDim=200, OutputDim=50, P=2),
        component("Normalize", Dim=50, ValueSum="[ ]", DerivSum="[ ]", Count=0),
        component("Splice", InputDim=50, Context="[ -2 0 2 ]", ConstComponentDim=0),
        affine(3 * 50, PHONES),
        component("Softmax", Dim=PHONES, ValueSum="[ ]", DerivSum="[ ]", Count=0),
    ]
    body = "\n".join(components)
    return f"<Nnet> <NumComponents> {len(components)} <Components>\n{body}\n</Components> </Nnet>\n"


def accuracy(posteriors, labels):
    return float(rc.mean(rc.argmax(posteriors, axis=2) == labels))


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (train_feats, train_labels), (feats, labels) = speak(1000), speak(50)

    # 1. Load a model, which could as well be a recipe's final.mdl.
    (folder / "0.raw").write_text(untrained_model())
    net = nnet2.load(folder / "0.raw")
    print(net)

    # 2. Train it. Each step takes utterances of different lengths, and none is padded to another's.
    for epoch in range(1, EPOCHS + 1):
        objective = 0
        for first in range(0, len(train_feats), BATCH):
            batch = slice(first, first + BATCH)
            objective += net.sgd_step(train_feats[batch], train_labels[batch])
        print(f"Epoch {epoch}: log probability {objective / len(train_labels.values):.3f} a frame")
    net.save(folder / "final.raw")

    # 3. A long recording goes through in chunks, with the result of the whole.
    posteriors = net.compute(feats)
    assert np.allclose(net.compute_chunked(feats, 64).values, posteriors.values, atol=1e-5)

    # 4. In a recipe, the command takes the place of Kaldi's.
    with kaldi_native_io.FloatMatrixWriter(f"ark:{folder}/feats.ark") as writer:
        for number, matrix in enumerate(feats):
            writer.write(f"utterance{number:02}", matrix)
    arguments = ["nnet-compute", "--apply-log=true", "final.raw", "ark:feats.ark", "ark:logs.ark"]
    subprocess.run([sys.executable, "-m", "ragc", *arguments], cwd=folder, check=True)
    with kaldi_native_io.SequentialFloatMatrixReader(f"ark:{folder}/logs.ark") as reader:
        logs = rc.array([matrix.copy() for _, matrix in reader])

    alone = accuracy(-rc.sum((feats[:, :, None] - SPECTRA) ** 2, axis=3), labels)
    print(f"{accuracy(logs, labels):.1%} of unseen frames have the right phone.")
    print(f"The best guess from each frame alone gets {alone:.1%}.")
    return accuracy(logs, labels), alone


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default="build/speech", help="to write in")
    main(parser.parse_args().folder)
