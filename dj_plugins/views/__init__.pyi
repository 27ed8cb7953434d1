from .viewer import save_page as save_page
