"""What the stepper, the foldable drawing and the playground share.

`live` is their line to the kernel. `still` is what they leave in a notebook for when it is gone.
"""
