"""Write the AudioSet models' graphs without weights, which come with harken.

Run `python tests/conformance/make_weightless_graphs.py`. The sizes are those of the published
layouts in this folder.
"""

import lzma
from pathlib import Path

import seeded

from harken.convert.export import export_weightless
from harken.convert.importing import describe
from harken.convert.published import audioset
from harken.convert.weightless import graph_file
from harken.model.weights import load_network

CONVERSIONS = {"beats-strong": audioset.beats_strong, "frame-mn10": audioset.frame_mn}

for layout, convert in CONVERSIONS.items():
    detector = convert(seeded.tensors(Path(__file__).with_name(f"{layout}.layout.json")))
    description = describe(detector, layout)
    network = load_network(description, detector.weights, layout)
    graph = export_weightless(network, description.timing.window)
    graph_file(detector.network.system).write_bytes(lzma.compress(graph.SerializeToString()))
