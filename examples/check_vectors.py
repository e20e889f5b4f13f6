"""Check lookup.py against the test vectors: `python check_vectors.py vectors.json`."""

import json
import sys
from pathlib import Path

from lookup import decode, user_key

vectors = json.loads(Path(sys.argv[1]).read_bytes())
for vector in vectors["keys"]:
    if user_key(vector["namespace"], vector["user_id"], vector["pseudonym_key"]) != vector["key"]:
        sys.exit(f"Differs: {vector['about']}")
for vector in vectors["lists"]:
    found = decode(bytes.fromhex(vector["hex"]))
    if {name: found[name] for name in vector["list"]} != vector["list"]:
        sys.exit(f"Differs: {vector['about']}")
print(len(vectors["keys"]) + len(vectors["lists"]), "vectors agree")
