"""One way out: a result's findings, and their renderings as text, HTML and JSON."""
