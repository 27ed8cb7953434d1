"""Traverses a plan, to read it or to rewrite it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Generic, TypeVar

from dj_core.plan.nodes import Block, Fused, If, Node, Step, While

T = TypeVar("T")


class Visitor(Generic[T]):
    """Calls the method for a node's class. A subclass decides when to descend."""

    def visit(self, node: Node) -> T:
        """Call the `visit_` method for this node's class, and return its result."""
        match node:
            case Step():
                return self.visit_step(node)
            case Fused():
                return self.visit_fused(node)
            case If():
                return self.visit_if(node)
            case While():
                return self.visit_while(node)

    def visit_all(self, block: Block) -> list[T]:
        """Visit each node of a block, and return the results in order."""
        return [self.visit(node) for node in block]

    def visit_step(self, node: Step) -> T:
        """Override this to handle one use of an op."""
        raise NotImplementedError

    def visit_fused(self, node: Fused) -> T:
        """Override this to handle a fused group."""
        raise NotImplementedError

    def visit_if(self, node: If) -> T:
        """Override this to handle a branch."""
        raise NotImplementedError

    def visit_while(self, node: While) -> T:
        """Override this to handle a loop."""
        raise NotImplementedError


class Rewriter(Visitor[Node]):
    """Rebuilds a plan from the leaves up. Override what should change."""

    def rewrite(self, block: Block) -> Block:
        """Return the block with each node replaced by what its `visit_` method returns."""
        return tuple(self.visit_all(block))

    def visit_step(self, node: Step) -> Node:
        return node

    def visit_fused(self, node: Fused) -> Node:
        return replace(node, body=self.rewrite(node.body))

    def visit_if(self, node: If) -> Node:
        return replace(node, then=self.rewrite(node.then), otherwise=self.rewrite(node.otherwise))

    def visit_while(self, node: While) -> Node:
        return replace(node, body=self.rewrite(node.body))


class _Children(Visitor[Block]):
    def visit_step(self, node: Step) -> Block:
        return ()

    def visit_fused(self, node: Fused) -> Block:
        return node.body

    def visit_if(self, node: If) -> Block:
        return node.then + node.otherwise

    def visit_while(self, node: While) -> Block:
        return node.body


def walk(block: Block) -> Iterator[Node]:
    """Yield every node in the order of execution, each before its children."""
    for node in block:
        yield node
        yield from walk(_Children().visit(node))


def steps(block: Block) -> list[Step]:
    """Return every op's step, in the order of execution."""
    return [node for node in walk(block) if isinstance(node, Step)]
