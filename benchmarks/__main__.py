"""`python -m benchmarks [NAME ...]` times modelkit beside its peers, and prints Markdown tables."""

import importlib
import os
import pkgutil
import platform
import sys
from pathlib import Path

names = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]) if module.name[0] != "_"]
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"There is no benchmark {unknown.pop()}. Choose from: {', '.join(names)}.")
print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
for name in sys.argv[1:] or names:
    print(f"\n## {name.capitalize()}\n", flush=True)
    importlib.import_module(f"benchmarks.{name}").main()
