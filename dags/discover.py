"""An Airflow DAG that discovers the stories that started in the day before its interval's end.

So each story is revised while it grows. Standard output is discarded: it quotes posts, which a
task's log would retain after their deletion.
"""

from tocsin.dags.builders import END_EXPRESSION, END_TEMPLATE, create_command_task, create_dag

_SINCE = f"{{{{ ({END_EXPRESSION} - macros.timedelta(days=1)).isoformat() }}}}"
_ARGUMENTS = f"discover --since {_SINCE} --until {END_TEMPLATE} > /dev/null"

with create_dag("discover", "0 * * * *", "Find stories that no topic names") as discover:
    create_command_task("discover", _ARGUMENTS)
