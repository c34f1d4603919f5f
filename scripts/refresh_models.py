"""Rewrites the list of models from LiteLLM's table, in its newest release on PyPI.

    python3 scripts/refresh_models.py [TABLE.json]

A model that the table no longer has keeps its row, since users may still name it.
"""

import csv
import json
import re
import subprocess
import sys
import zipfile
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

LISTED = Path(__file__).parent.parent / "shared/plan/src/models/listed.csv"
TABLE = "litellm/model_prices_and_context_window_backup.json"
PROVIDERS = {
    **{name: name for name in ("anthropic", "azure", "bedrock", "deepseek", "gemini", "mistral")},
    **{name: name for name in ("openai", "openrouter")},
    "bedrock_converse": "bedrock",
    "xai": "grok",
}
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cached_input": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
}
TIER = ["above", *(f"above_{rate}" for rate in RATES)]
COLUMNS = ["model", *RATES, *TIER, "context", "most_output", "vision", "ends"]
# Some providers give every model a distant end, which is no reason to change yet.
NOTICE = timedelta(days=365)


def download() -> Any:
    with TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*pip, "-d", folder, "litellm"], check=True)
        [wheel] = Path(folder).glob("*.whl")
        print(f"reading {wheel.name}")
        return json.loads(zipfile.ZipFile(wheel).read(TABLE))


def name_of(key: str, entry: dict[str, Any]) -> str | None:
    """None for what Convoke cannot call, and for the price of one region or of a contract."""
    provider = PROVIDERS.get(entry.get("litellm_provider", ""))
    if not provider or entry.get("mode") not in ("chat", "responses"):
        return None
    name = key.removeprefix(entry["litellm_provider"] + "/").removeprefix(provider + "/")
    is_priced = all(entry.get(RATES[rate]) for rate in ("input", "output"))
    is_plain = provider == "openrouter" or not re.search(r"/|^ft:|,", name)
    return f"{provider}/{name}" if is_priced and is_plain else None


def per_million(entry: dict[str, Any], suffix: str) -> dict[str, str]:
    found = {rate: entry.get(key + suffix) for rate, key in RATES.items()}
    return {rate: f"{usd * 1e6:.6g}" for rate, usd in found.items() if usd}


def row_of(name: str, entry: dict[str, Any]) -> dict[str, Any]:
    row: dict[str, Any] = {"model": name, **per_million(entry, "")}
    tiers = re.findall(r"\binput_cost_per_token_above_(\d+)k_tokens\b", " ".join(entry))
    if len(tiers) > 1:
        sys.exit(f"{name} has more than one tier, and the list has room for one")
    for thousands in tiers:
        rates = per_million(entry, f"_above_{thousands}k_tokens")
        row |= {"above": f"{thousands}000"} | {f"above_{it}": usd for it, usd in rates.items()}
    ends = entry.get("deprecation_date")
    return row | {
        "context": entry.get("max_input_tokens"),
        "most_output": entry.get("max_output_tokens"),
        "vision": "yes" if entry.get("supports_vision") else "",
        "ends": ends if ends and date.fromisoformat(ends) < date.today() + NOTICE else "",
    }


def main() -> None:
    table = json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else download()
    with LISTED.open(newline="") as file:
        rows: dict[str, Any] = {row["model"]: row for row in csv.DictReader(file)}
    # Where a model is there with its provider's prefix and without, the first is the one in use.
    for key, entry in sorted(table.items(), key=lambda item: "/" in item[0]):
        if name := name_of(key, entry):
            rows[name] = row_of(name, entry)
    with LISTED.open("w", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[name] for name in sorted(rows))
    print(f"{len(rows)} models")


if __name__ == "__main__":
    main()
