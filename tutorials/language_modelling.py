"""What the two language models share: their text, their vocabulary, and the training loop.

A text is a UTF-8 file with spaces between its words and round its punctuation. WikiText-2 is one
(Merity, Xiong, Bradbury and Socher 2016; by Wikipedia's authors; CC BY-SA 3.0). It is under
`word_language_model/data/wikitext-2` in https://github.com/pytorch/examples. Its validation set is
enough to train on for a few minutes, with its test set to validate on.
"""

import argparse
import itertools
import math
import sys
import time
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np

import ragc as rc
from ragc import nn

# The first stands before and after each sentence, and the second for any word with no number.
EDGE, UNKNOWN = "<eos>", "<unk>"
SENTENCES_IN_A_BATCH = 20
OPTIMISER = nn.AdamW(learning_rate=0.002, max_norm=5)


def read_sentences(path):
    """A sentence ends with its line or at a full stop. Headings such as `= Life =` are dropped."""
    try:
        text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        sys.exit(f"Cannot read {path}: {error}")
    sentences = []
    for words in map(str.split, text.splitlines()):
        if words and not words[0] == words[-1] == "=":
            ends = [n for n, word in enumerate(words[:-1], 1) if word == "."]
            sentences += [words[a:b] for a, b in itertools.pairwise([0, *ends, len(words)])]
    return sentences or sys.exit(f"Cannot read {path}: it has no sentence")


def generated_sentences(count):
    """A made-up language, in which endings mark adjectives, nouns, plurals and verbs."""
    rng = np.random.default_rng(0)
    syllables = [consonant + vowel for consonant in "bdgklmnprt" for vowel in "aeiu"]
    stems = ["".join(rng.choice(syllables, rng.integers(1, 5))) for _ in range(2000)]

    def word(ending):
        return stems[int(len(stems) ** rng.random()) - 1] + ending

    def phrase():
        plural = "j" * rng.integers(2)
        return ["la", *(word("a" + plural) for _ in range(rng.integers(3))), word("o" + plural)]

    return [[*phrase(), word("as"), *phrase(), "."] for _ in range(count)]


class Vocabulary:
    """Numbers the most frequent words, in order of falling frequency."""

    def __init__(self, sentences, size=10_000):
        counts = Counter(word for sentence in sentences for word in (*sentence, EDGE))
        unknown = counts.pop(UNKNOWN, 0)
        kept = Counter(dict(counts.most_common(size - 1)))
        kept[UNKNOWN] = max(unknown + counts.total() - kept.total(), 1)
        words, self.counts = zip(*kept.most_common(), strict=True)
        self.numbers = {word: number for number, word in enumerate(words)}

    def __len__(self):
        return len(self.numbers)

    def number(self, word):
        return self.numbers.get(word, self.numbers[UNKNOWN])

    def next_words(self, sentences):
        return [[self.number(word) for word in (*sentence, EDGE)] for sentence in sentences]

    def unigram_perplexity(self, sentences):
        """Of a model that knows only how often each word came in the training text."""
        shares = np.array(self.counts) / sum(self.counts)
        return math.exp(-np.log(shares[np.concatenate(self.next_words(sentences))]).mean())


def parse_options(description, steps):
    """The training sentences, the validation sentences and the number of steps."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    parser.add_argument("train", nargs="?", type=Path, help="a text to train on")
    parser.add_argument("valid", nargs="?", type=Path, help="a text to validate on")
    parser.add_argument("--steps", type=int, help=f"{steps} by default, or 100 with no text")
    options = parser.parse_args()
    if options.steps is not None and options.steps < 1:
        parser.error("--steps must be at least 1")
    if not options.train:
        sentences = generated_sentences(6200)
        return sentences[200:], sentences[:200], options.steps or 100
    if not options.valid:
        parser.error("give two files: a text to train on, and one to validate on")
    return read_sentences(options.train), read_sentences(options.valid), options.steps or steps


def in_batches(sentences):
    starts = range(0, len(sentences), SENTENCES_IN_A_BATCH)
    return [sentences[start : start + SENTENCES_IN_A_BATCH] for start in starts]


def shuffled_batches(sentences):
    """Without end. Nothing is padded, so nothing is gained by sorting sentences by length."""
    rng = np.random.default_rng(0)
    while True:
        yield from in_batches([sentences[n] for n in rng.permutation(len(sentences))])


def train_and_validate(loss, params, encode, vocabulary, train, valid, steps):
    """`encode(word)` is what the model reads. `loss` takes a batch of that, and the next words."""

    def batch_of(sentences):
        read = [[encode(word) for word in (EDGE, *sentence)] for sentence in sentences]
        return rc.array(read), rc.array(vocabulary.next_words(sentences))

    trainer, losses, start = nn.Trainer(loss, params, OPTIMISER), [], time.perf_counter()
    print("The first step compiles, once for all lengths.", flush=True)
    for step, sentences in enumerate(itertools.islice(shuffled_batches(train), steps)):
        trainer.learning_rate = OPTIMISER.learning_rate * min(1, 2 * (1 - step / steps))
        losses.append(trainer.step(batch_of(sentences)))
        if trainer.steps % 50 == 0:
            recent, seconds = math.exp(np.mean(losses[-50:])), time.perf_counter() - start
            print(f"Step {trainer.steps}: perplexity {recent:.1f}, {seconds:.0f} s", flush=True)

    compiled, params, batches = rc.jit(loss), trainer.params, in_batches(valid)
    means = [float(compiled(params, batch_of(sentences))) for sentences in batches]
    words = [sum(len(sentence) + 1 for sentence in sentences) for sentences in batches]
    print(f"Validation perplexity: {math.exp(np.average(means, weights=words)):.1f}")
    print(f"A unigram model's: {vocabulary.unigram_perplexity(valid):.1f}")
