"""How long an accelerator waits for its batches.

    python -m scripts.benchmarks.accelerator
    python -m scripts.benchmarks.accelerator --examples 128 --batch-size 4 --steps 4  # on a CPU

It needs the reader's dependencies, and OpenCV and psutil to generate inputs, but no Beam,
TensorFlow, torchvision or network. PyTorch runs in the interpreter that SHARDWRIGHT_TORCH_PYTHON
names, if that is set. Keep the steps a multiple of the cores, since workers deliver in bursts.

Each network trains on three feeds in turn: one batch that is already on the device, the reader,
and a DataLoader on the raw files with a persistent worker for each core. Photos get a random
resized crop and a flip, reach the device as uint8, and are normalised there. Clips are cut or
padded to one second. In PyTorch both feeds copy from pinned memory on a side stream; in JAX a
thread calls `device_put`, two batches ahead.

Waiting is 1 - (time on the constant batch / time on the feed), within one round. The device is
synchronised before the clock starts and stops. Each turn starts its feed afresh, after the step
has been compiled, and warms it up untimed: a feed that is too slow then has no full queue to live
on.

- On a CPU the step and the feed share the cores, so waiting is the share that the feed takes.
- Waiting counts all that a feed costs, the time that it holds the GIL included. It leaves out gaps
  that the constant batch has too, as when Python launches a small network's kernels too slowly.
- The DataLoader decodes photos at their full size, and the reader at their stored size. That
  saving is part of what is compared.
- Generated inputs stay in the page cache, so the disk is not measured.
"""
