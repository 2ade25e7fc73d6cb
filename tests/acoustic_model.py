"""A small acoustic model as Kaldi's `.mdl`, tables of features, and its results on them."""

import numpy as np

from tiny_nnet2 import affine, plain, reference, splice, text_of, utterances

INPUTS, PRIORS = 3, [0.1, 0.2, 0.3, 0.4]
COMPONENTS = [splice(INPUTS, range(-2, 2)), affine(4 * INPUTS, 4), plain("Softmax", 4)]
RAW = text_of(COMPONENTS)
MDL = f"""<TransitionModel>
<Topology> <TopologyEntry> <ForPhones> 1 2 3 4 </ForPhones>
<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State>
</TopologyEntry> </Topology>
<Triples> 4 1 0 0 2 0 1 3 0 2 4 0 3 </Triples>
<LogProbs> [ 0 {"-0.693147 " * 8}] </LogProbs> </TransitionModel>
{RAW} [ {" ".join(map(str, PRIORS))} ]
"""


def features(lengths, seed=0):
    return {f"u{n}": matrix for n, matrix in enumerate(utterances(lengths, INPUTS, seed))}


def outputs(table, pad_input=True, divide_by_priors=False, apply_log=False):
    """Without the utterances that give none."""
    results = {}
    for key, feats in table.items():
        if frames := reference(COMPONENTS, feats, pad_input):
            scores = np.array(frames) / (PRIORS if divide_by_priors else 1)
            scores /= scores.sum(axis=1, keepdims=True)
            results[key] = np.log(scores) if apply_log else scores
    return results


def assert_same_tables(found, wanted):
    """Each is a dict or pairs. The order counts."""
    found, wanted = list(found.items() if isinstance(found, dict) else found), dict(wanted)
    assert [key for key, _ in found] == list(wanted)
    for key, matrix in found:
        np.testing.assert_allclose(
            matrix, wanted[key], rtol=0, atol=1e-4, strict=False, err_msg=key
        )
        assert np.shape(matrix) == wanted[key].shape
