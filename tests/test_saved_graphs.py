import pytest
from safetensors.numpy import load_file, save_file

import folq

FACTS = [(f"e{n}", f"r{n % 3}", f"e{n * 7 % 20}") for n in range(20)]


def test_no_flipped_bit_changes_a_graph(tmp_path):
    folq.Graph.from_names({"train": FACTS[:3], "test": FACTS[3:5]}).save(path := tmp_path / "a.folq")
    whole, refused = path.read_bytes(), 0
    for place, byte in enumerate(whole):
        path.write_bytes(whole[:place] + bytes([byte ^ 1 << place % 8]) + whole[place + 1 :])
        try:
            graph = folq.load(path)
        except folq.DataError:
            refused += 1
        else:
            assert (list(graph.triples("train")), list(graph.triples("test"))) == (FACTS[:3], FACTS[3:5])
    assert refused > 0.9 * len(whole)


@pytest.mark.parametrize(("written", "message"), [(0, "repeat"), (99, "name nothing"), (-1, "name nothing")])
def test_a_file_without_a_checksum_has_its_ids_checked(tmp_path, written, message):
    folq.load(FACTS).save(path := tmp_path / "a.folq")
    arrays = {name: array.copy() for name, array in load_file(path).items()}
    arrays["train"][4:8] = written
    save_file(arrays, path, {"format": "folq-graph", "version": "1"})
    with pytest.raises(folq.DataError, match=message):
        folq.load(path)
