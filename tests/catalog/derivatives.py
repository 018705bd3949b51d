"""Each order of derivative against finite differences in float64, along random directions."""

import torch


def positional(case, device, dtype):
    """The case as a function of its floating tensors, and those."""
    target, tensors = case.build(device, dtype), case.draw(device, dtype)
    floating = case.floating(tensors)

    def function(*values):
        return case.run(target, tensors | dict(zip(floating, values, strict=True)))

    return function, tuple(x.requires_grad_() for x in floating.values())


def first_order(function, inputs, **options):
    return torch.autograd.gradcheck(function, inputs, atol=1e-9, fast_mode=True, **options)


def second_order(function, inputs, **options):
    return torch.autograd.gradgradcheck(function, inputs, atol=1e-9, fast_mode=True, **options)


def forward_mode(function, inputs, fast_mode=True, **options):
    modes = {"check_forward_ad": True, "check_backward_ad": False, "fast_mode": fast_mode}
    return torch.autograd.gradcheck(function, inputs, **modes, **options)


CHECKS = first_order, second_order, forward_mode
