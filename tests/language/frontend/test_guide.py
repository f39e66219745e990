import re
import runpy
from pathlib import Path

GUIDE = Path(__file__).parents[3] / "docs" / "kernels.md"


def test_the_guides_examples_run(tmp_path):
    """They make their own assertions."""
    blocks = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    (script := tmp_path / "guide.py").write_text("\n".join(blocks))
    assert {"matmul", "collatz", "histogram"} <= runpy.run_path(str(script)).keys()
