"""Compiles a sentence encoder once, then searches a few notes by meaning. Run: `make demo`."""

import time

import ragc as rc
from ragc.models import Embedder

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

NOTES = [
    "Feed the sourdough starter.",
    "The night train to Vienna leaves at 21:40 from platform six, and the sleeping car is at the "
    "far end, so allow ten minutes to walk there with the luggage.",
    "Tomatoes split when a dry week is followed by heavy rain.",
    "A bicycle chain that skips under load is usually worn out. Measure it before blaming the "
    "gears, because a stretched chain soon grinds down the sprockets too, and those cost four "
    "times as much to replace.",
    "Dentist on Thursday.",
    "Bread stays dense if the dough is too cold to rise; leave it somewhere warm until it doubles.",
    "The server ran out of memory at three in the morning because the cache had no size limit. We "
    "restarted it, capped the cache at two gigabytes, and added an alert that fires well before "
    "the kernel starts to kill processes.",
    "Jupiter's four largest moons are visible through ordinary binoculars.",
    "Renew the passport before the trip to Austria.",
    "The cat refuses the new food.",
    "Water the seedlings in the morning, so that their leaves are dry by nightfall.",
    "Index funds charge lower fees than most managed funds, and over decades the gap compounds.",
    "Patch the rear tyre.",
    "A leak in the worker process makes its heap grow with every request.",
    "Saturn's rings are mostly ice.",
    "Put a tenth of each salary into the pension.",
]

QUERIES = [
    "Why did my loaf come out like a brick?",
    "What made the website crash overnight?",
    "planets I can see from the garden",
    "how to save for retirement",
]


def main() -> None:
    # The graph takes any number of rows of any lengths, so it is compiled only once.
    start = time.perf_counter()
    embedder = Embedder(MODEL)
    print(f"Loaded and compiled {MODEL} in {time.perf_counter() - start:.1f} s.")

    notes, queries = embedder.encode(NOTES), embedder.encode(QUERIES)

    # The vectors have unit length, so their dot products are cosines.
    similarities = rc.einsum("qd,nd->qn", queries, notes)
    for query, scores in zip(QUERIES, similarities.tolist(), strict=True):
        print(f"\n{query}")
        for score, note in sorted(zip(scores, NOTES, strict=True), reverse=True)[:2]:
            print(f"  {score:.2f}  {note if len(note) <= 90 else note[:87] + '...'}")

    ids = embedder.tokenizer(NOTES)  # a RaggedNDArray of shape (16, None)
    repeats = 20
    start = time.perf_counter()
    for _ in range(repeats):
        embedder.module(ids=ids)
    seconds = (time.perf_counter() - start) / repeats

    tokens, longest = int(rc.sum(ids.lengths)), int(rc.max(ids.lengths))
    slots = len(NOTES) * longest
    print(
        f"\nSpeed: {len(NOTES)} notes in {1000 * seconds:.1f} ms, "
        f"or {tokens / seconds:,.0f} tokens a second."
        f"\nPadding avoided: ragc ran {tokens} tokens. Padded to {len(NOTES)} x {longest}, "
        f"the batch has {slots} slots, {1 - tokens / slots:.0%} of them empty."
    )


if __name__ == "__main__":
    main()
