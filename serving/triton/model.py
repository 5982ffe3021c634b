"""For Triton's Python backend: runs the model.pt2 or model.onnx in this file's version folder."""

from pathlib import Path

import triton_python_backend_utils as triton


def load_onnx(path):
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(path)
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs), strict=True))


def load_program(path):
    """As `diplo_gen.pytorch.export_program` exports it: with its inputs in one dict."""
    import torch

    program = torch.export.load(path)
    module, names = program.module(), program.example_inputs[0][0].keys()

    @torch.inference_mode()
    def run(inputs):
        outputs = module({name: torch.tensor(inputs[name]) for name in names})
        return {name: tensor.contiguous().numpy() for name, tensor in outputs.items()}

    return run


class TritonPythonModel:
    def initialize(self, arguments):
        folder = Path(arguments["model_repository"], arguments["model_version"])
        if (folder / "model.pt2").exists():
            self._run = load_program(folder / "model.pt2")
        else:
            self._run = load_onnx(folder / "model.onnx")

    def execute(self, requests):
        return [self._answer(request) for request in requests]

    def _answer(self, request):
        outputs = self._run({tensor.name(): tensor.as_numpy() for tensor in request.inputs()})
        return triton.InferenceResponse([triton.Tensor(*output) for output in outputs.items()])
