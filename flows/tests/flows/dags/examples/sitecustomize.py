"""Has the example DAGs that branch by chance take the same branch under Airflow and Musher.

Every Python loads this as it starts. A seed would not do, since Python seeds again at each fork.
"""

import operator
import random

random.choice = operator.itemgetter(-1)
