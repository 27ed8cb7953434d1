from tests.support.formats import in_a_new_folder as in_a_new_folder
