from .readers.base import FileReader as FileReader
from .readers.columns import ColumnTable as ColumnTable
