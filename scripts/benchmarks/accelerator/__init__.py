"""How long an accelerator waits for its batches. See docs/accelerator.md."""
