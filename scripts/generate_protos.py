"""Regenerates the modules under diplo_gen/protos from proto/.

Generated code refuses a protobuf runtime older than its generator, so this uses an environment of
its own, pinned to the oldest protobuf that setup.cfg allows. Those pins need Python 3.11 or 3.12.
"""

import hashlib
import subprocess
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ["grpcio-tools==1.62.3", "mypy-protobuf==3.5.0", "setuptools<80"]


def main() -> None:
    sources = sorted((ROOT / "proto").rglob("*.proto"))
    with tempfile.TemporaryDirectory() as environment:
        venv.create(environment, with_pip=True)
        scripts = Path(environment, "bin")
        subprocess.run([scripts / "pip", "install", "--quiet", *TOOLS], check=True)
        protoc = [scripts / "python", "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
        for plugin in ("protoc-gen-mypy", "protoc-gen-mypy_grpc"):
            protoc.append(f"--plugin={plugin}={scripts / plugin}")
        messages = [f"--python_out={ROOT}", f"--mypy_out=quiet:{ROOT}"]
        with_messages = [source for source in sources if "\nmessage " in source.read_text()]
        subprocess.run([*protoc, *messages, *with_messages], check=True)
        stubs = [f"--grpc_python_out={ROOT}", f"--mypy_grpc_out=quiet:{ROOT}"]
        with_services = [source for source in sources if "\nservice " in source.read_text()]
        subprocess.run([*protoc, *stubs, *with_services], check=True)
    for source in sources:
        # A test compares this with the source, and so knows when the module is stale.
        digest = hashlib.sha256(source.read_bytes()).hexdigest()
        suffix = "_pb2.py" if source in with_messages else "_pb2_grpc.py"
        with (ROOT / "diplo_gen/protos" / f"{source.stem}{suffix}").open("a") as module:
            module.write(f"# source sha256: {digest}\n")


if __name__ == "__main__":
    main()
