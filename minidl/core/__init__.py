"""The engine. Read it in this order: spec, op, tensor, node, apply, autodiff."""
