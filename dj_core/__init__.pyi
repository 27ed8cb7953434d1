"""The whole public API. Each comment starts a section of `docs/api.md`, and may introduce it."""

# Writing ops: The kinds of op
# Derive your class from one of these. [Writing a pack](writing-a-pack.md) shows how.
from .contracts.filter import Filter as Filter
from .contracts.mapper import Mapper as Mapper
from .contracts.mapper import TextMapper as TextMapper
from .contracts.op import Op as Op
from .contracts.inter_var import InterVar as InterVar
from .contracts.component import Shared as Shared
from .sdk.examples import Example as Example
from .sdk.examples import FormatExample as FormatExample

# Writing ops: Rows and fields
from .contracts.rows import Row as Row
from .contracts.fields import Reads as Reads
from .contracts.fields import ReadsOptional as ReadsOptional
from .contracts.fields import Writes as Writes
from .contracts.fields import Access as Access
from .contracts.fields import ABSENT as ABSENT
from .contracts.fields import STATS as STATS
from .contracts.fields import META as META
from .contracts.fields import EVERY_FIELD as EVERY_FIELD
from .contracts.fields import lookup as lookup
from .contracts.paths import as_list as as_list
from .contracts.fields import same_value as same_value
from .contracts.units import ByteSize as ByteSize

# Writing ops: What filters and mappers return
from .contracts.filter import Bounds as Bounds
from .contracts.filter import Stats as Stats
from .contracts.filter import Check as Check
from .contracts.mapper import Update as Update
from .contracts.mapper import Drop as Drop
from .contracts.mapper import Mapped as Mapped

# Writing ops: Errors and messages
from .contracts.errors import DjError as DjError
from .contracts.errors import UsageError as UsageError
from .contracts.errors import RecipeError as RecipeError
from .contracts.errors import FieldError as FieldError
from .contracts.errors import RowErrors as RowErrors
from .contracts.errors import TransientError as TransientError
from .contracts.errors import ServiceBusy as ServiceBusy
from .contracts.errors import describe_error as describe_error
from .contracts.errors import did_you_mean as did_you_mean
from .contracts.terminal import printable as printable

# Writing ops: Batches
# An op that works on many rows at once is faster, and meets these types.
from .contracts.rows import Batch as Batch
from .contracts.columns import Texts as Texts
from .contracts.columns import Column as Column
from .contracts.columns import ColumnLike as ColumnLike
from .contracts.filter import StatColumns as StatColumns
from .contracts.mapper import Patch as Patch
from .contracts.columns import Indices as Indices
from .contracts.columns import Mask as Mask

# Writing ops: Ops on the whole dataset
from .contracts.dataset_ops import DatasetOp as DatasetOp
from .contracts.dataset_ops import Deduplicator as Deduplicator
from .contracts.dataset_ops import Fingerprints as Fingerprints
from .contracts.dataset_ops import Keys as Keys
from .contracts.dataset_ops import Buckets as Buckets
from .contracts.dataset_ops import PartDeduplicator as PartDeduplicator
from .contracts.search import SearchDeduplicator as SearchDeduplicator
from .contracts.search import Round as Round
from .contracts.search import SearchSize as SearchSize
from .contracts.search import SearchTask as SearchTask
from .contracts.dataset_ops import Selector as Selector
from .contracts.dataset_ops import Ranking as Ranking
from .contracts.selectors import BudgetSelector as BudgetSelector
from .contracts.selectors import PlacingSelector as PlacingSelector
from .contracts.dataset_ops import Grouper as Grouper
from .contracts.dataset_ops import GroupColumn as GroupColumn

# Writing ops: Models on a device
# [Writing model ops](writing-model-ops.md) explains these, and the bases that are built on them.
from .contracts.device_inter_var import DeviceInterVar as DeviceInterVar
from .contracts.device_batches import is_out_of_memory as is_out_of_memory

# Writing ops: Other tools
from .contracts.counters import count as count
from .contracts.redaction import secret as secret
from .contracts.expression import Condition as Condition
from .api.input_rows import InputRows as InputRows
from .contracts.worker import Worker as Worker
from .contracts.worker import current_worker as current_worker
from .contracts.worker import set_current_worker as set_current_worker
from .execution.resources import usable_cores as usable_cores
from .contracts.op import CONTRACT_VERSION as CONTRACT_VERSION

# Writing ops: Kernels
# [Kernels](kernels.md) explains these compiled loops.
from .kernels.kernel import kernel as kernel
from .kernels.blocks import load_block as load_block
from .kernels.blocks import store_block as store_block
from .kernels.blocks import bytes_between as bytes_between
from .kernels.blocks import count_bits as count_bits
from .kernels.blocks import lowest_bit as lowest_bit

# Running recipes
# [The Python API](python-api.md) shows these at work.
from .api.dataset import Dataset as Dataset
from .api.pipeline import OpLike as OpLike
from .api.pipeline import Pipeline as Pipeline
from .api.pipeline import branch as branch
from .api.pipeline import loop as loop
from .api.pipeline import run as run
from .api.result import Result as Result
from .execution.report import Report as Report
from .recipe.recipe import Recipe as Recipe
from .recipe.recipe import load_recipe as load_recipe
from .recipe.settings import Settings as Settings
from .sdk.recipe_schema import recipe_schema as recipe_schema

# Extending the engine: Hooks
# An op needs nothing from here on. [Hooks](hooks.md) lists the hooks that use these names.
from .packs.hooks import hookimpl as hookimpl
from .packs.registry import Registry as Registry
from .runtime.watching import Watcher as Watcher
from .runtime.watching import Verdicts as Verdicts
from .runtime.row_batch import Origins as Origins
from .execution.deciding.in_memory import decide as decide
from .contracts.graph import Graph as Graph
from .contracts.graph import GraphNode as GraphNode
from .contracts.graph import GraphEdge as GraphEdge

# Extending the engine: Readers and writers
from .contracts.formats import ArchiveWriter as ArchiveWriter
from .contracts.formats import BadRow as BadRow
from .contracts.formats import Chunk as Chunk
from .contracts.formats import NewShard as NewShard
from .contracts.formats import Piece as Piece
from .contracts.formats import ReadyPiece as ReadyPiece
from .contracts.formats import Reader as Reader
from .contracts.formats import Writer as Writer
from .contracts.source import Source as Source
from .contracts.records import DictRecords as DictRecords
from .contracts.records import Edits as Edits
from .contracts.records import Records as Records
from .contracts.records import Rows as Rows
from .contracts.json_values import JsonNumber as JsonNumber
from .contracts.json_values import Unwritable as Unwritable
from .contracts.json_values import decode_json as decode_json
from .contracts.json_values import duration_text as duration_text
from .contracts.json_values import is_missing as is_missing
from .contracts.json_values import json_text as json_text
from .contracts.formats import RowValidator as RowValidator
from .io.files import InputFile as InputFile
from .io.compression import DamagedFile as DamagedFile
from .io.jsonl import JsonParser as JsonParser
from .io.line_pieces import line_pieces as line_pieces

# Extending the engine: Commands, and tools that manage packs
from .contracts.command import Command as Command
from .cli.table import format_table as format_table
from .sdk.outputs import OutputGuard as OutputGuard
from .packs.discovery import Pack as Pack
from .packs.manifest import Described as Described
from .packs.lock import Lock as Lock
from .packs.lock import Pin as Pin
from .packs.requirements import applicable_requirements as applicable_requirements
from .packs.requirements import unmet_requirements as unmet_requirements
from .sdk.installer import installer_command as installer_command
from .sdk.wheels import Wheel as Wheel

# Extending the engine: Plans and passes
from .plan.nodes import Block as Block
from .plan.nodes import Fused as Fused
from .plan.nodes import If as If
from .plan.nodes import Node as Node
from .plan.nodes import Note as Note
from .plan.nodes import Plan as Plan
from .plan.nodes import Step as Step
from .plan.nodes import While as While
from .plan.visitor import Rewriter as Rewriter
from .plan.visitor import Visitor as Visitor
from .plan.visitor import steps as steps
from .plan.visitor import walk as walk
from .plan.passes.context import Pass as Pass
from .plan.passes.context import PassContext as PassContext

# Extending the engine: Executors
from .execution.output.parts import Part as Part
from .execution.devices.service import DeviceService as DeviceService
from .execution.job import Executor as Executor
from .execution.job import Job as Job
from .execution.executors.remote import Exchange as Exchange
from .execution.executors.remote import RemoteRun as RemoteRun
from .execution.executors.remote_worker import Stage as Stage
from .execution.process_group import die_with as die_with
