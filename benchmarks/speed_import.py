"""Start-up beside `import pymc`, each in a fresh interpreter.

Run: python -m benchmarks.speed_import
"""

import subprocess
import sys

from benchmarks.timing import seconds

PROGRAMS = {
    "import pymc": "import pymc",
    "import subjfair": "import subjfair",
    "subjfair --help": "from subjfair.cli import main; main()",
    "import, then a first rule": (
        "import subjfair as sf; sf.credible_rule(sf.datasets.lending_population())"
    ),
}


def main():
    times = {}
    for name, code in PROGRAMS.items():
        command = [sys.executable, "-c", code, "--help"]
        times[name] = seconds(lambda c=command: subprocess.run(c, check=True, capture_output=True))
        print(f"{name}: {times[name]:.2f} s, {times[name] / times['import pymc']:.3f} of PyMC's")


if __name__ == "__main__":
    main()
