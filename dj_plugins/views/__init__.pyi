from .analysis.run import Analysis as Analysis
from .analysis.run import analyze as analyze
from .viewer import save_page as save_page
