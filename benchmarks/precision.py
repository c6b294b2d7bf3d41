"""How far `compact` in floating point, as on a GPU, agrees with int8: `python -m benchmarks.precision`."""

from unittest.mock import patch

import wsiseg
from benchmarks.labelled import row, validation
from wsiseg.evaluation.scores import Overlaps, mean_scores
from wsiseg.models.card import find_model
from wsiseg.models.storage import load_network
from wsiseg.models.torch_engine import TorchEngine


def main() -> None:
    engine, scores = TorchEngine(load_network(find_model("compact")), "cpu"), []
    for example in validation("monuseg-train"):
        int8 = wsiseg.segment(example.rgb, example.mpp, device="cpu").labels
        with patch("wsiseg.segmentation.whole.engine_for", return_value=engine):
            scores.append(Overlaps([(int8, wsiseg.segment(example.rgb, example.mpp).labels)]).scores())
    print(row("Floating point against int8", mean_scores(scores)))


if __name__ == "__main__":
    main()
