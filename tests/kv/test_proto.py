import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REGENERATE = "python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. kv/kv.proto"


def test_checked_in_messages_are_what_the_proto_file_generates(tmp_path):
    (tmp_path / "kv").mkdir()
    (tmp_path / "kv/kv.proto").write_bytes((ROOT / "kv/kv.proto").read_bytes())
    subprocess.run([sys.executable, *REGENERATE.split()[1:]], cwd=tmp_path, check=True)
    for name in ("kv/kv_pb2.py", "kv/kv_pb2.pyi"):
        assert (ROOT / name).read_text() == (tmp_path / name).read_text(), f"run `{REGENERATE}`"
