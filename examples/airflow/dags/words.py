"""Counts the letters of each word of a text, with a mapped task."""

from airflow.sdk import Param, dag, task


@dag(schedule=None, params={"text": Param("the quick brown fox", type="string", minLength=1)})
def words() -> None:
    @task
    def split(params: dict[str, str]) -> list[str]:
        return params["text"].split()

    @task(pool="counting", retries=2)
    def count(word: str) -> int:
        return len(word)

    @task
    def report(counts: list[int]) -> None:
        print(f"{sum(counts)} letters")

    report(count.expand(word=split()))


words()
