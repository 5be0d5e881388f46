"""Opening a model as a detector."""

from harken.api.arguments import Device, EngineName, Location, check_choice, check_threads
from harken.api.models import model_folder
from harken.detection.detector import Detector
from harken.detection.engines.onnx import OnnxEngine
from harken.detection.options import DetectorOptions, EventOptions, RunOptions
from harken.errors import ModelError, UsageError, needs_train_extra
from harken.model.folder import GRAPH_FILE, WEIGHTS_FILE, member_folders, read_description
from harken.model.registry import DEFAULT_MODEL


def load(
    model: Location = DEFAULT_MODEL,
    *,
    engine: EngineName | None = None,
    device: Device = "cpu",
    threads: int | None = None,
) -> Detector:
    """Open a named model or a model folder. It runs on ONNX Runtime on a CPU, and on torch on CUDA."""
    engine = engine or ("torch" if device == "cuda" else "onnx")
    check_choice("engine", engine, EngineName)
    check_choice("device", device, Device)
    check_threads(threads)
    if engine == "onnx" and device == "cuda":
        raise UsageError("the onnx engine runs on the CPU only; CUDA needs the torch engine")
    folder = model_folder(model)
    description = read_description(folder)
    if description.members:
        members = (
            load(member, engine=engine, device=device, threads=threads)
            for member in member_folders(folder, description)
        )
        return Detector(None, description, description.classes, tuple(members))
    if engine == "onnx":
        return Detector.of(OnnxEngine(folder / GRAPH_FILE, threads), description)
    if not (folder / WEIGHTS_FILE).is_file():
        raise ModelError(
            f"{model}: has no {WEIGHTS_FILE}, so it runs only on the onnx engine, on the CPU"
        )
    with needs_train_extra("The torch engine"):
        from harken.detection.engines.torch import open_engine
    return Detector.of(open_engine(folder, description, device, threads), description)


def open_detector(model: Location | Detector, options: DetectorOptions) -> Detector:
    """A model, or a detector that is already open, set up as a command's options say."""
    if not isinstance(model, Detector):
        model = load(model, **options.keywords(RunOptions))
    return model.using(**options.keywords(EventOptions))
