"""Sets up, builds, launches and schedules the Flex Template through gcloud and docker. See docs/cloud.md."""

import argparse
import json
import shlex
import subprocess
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]

Command = list[str]


@dataclass(frozen=True)
class Deployment:
    project: str
    region: str
    bucket: str
    """Holds the template and Dataflow's own files."""
    name: str
    """Of the Dataflow job. Only one with a name can be active, so a run that overlaps the last does not start."""
    parameters: dict[str, str]
    schedule: str
    extras: str
    pytorch: str
    asks_gcloud: bool

    @property
    def image(self) -> str:
        return f"{self.region}-docker.pkg.dev/{self.project}/pairscore/pairscore:{VERSION}"

    @property
    def template(self) -> str:
        return f"gs://{self.bucket}/templates/pairscore-{VERSION}.json"

    def account(self, role: str) -> str:
        return f"pairscore-{role}@{self.project}.iam.gserviceaccount.com"

    def gcloud(self, words: str, *arguments: str) -> Command:
        return ["gcloud", *words.split(), *arguments, f"--project={self.project}"]

    def is_scheduled(self) -> bool:
        describe = self.gcloud("scheduler jobs describe", self.name, f"--location={self.region}")
        return self.asks_gcloud and subprocess.run(describe, capture_output=True, check=False).returncode == 0

    def launch_request(self) -> dict[str, Any]:
        return {
            "launchParameter": {
                "jobName": self.name,
                "containerSpecGcsPath": self.template,
                "parameters": self.parameters | {"sdk_container_image": self.image},
                "environment": {
                    "serviceAccountEmail": self.account("worker"),
                    "tempLocation": f"gs://{self.bucket}/temp",
                    "stagingLocation": f"gs://{self.bucket}/staging",
                },
            }
        }


def setup(it: Deployment) -> list[Command]:
    """Two service accounts, each with only the roles that it needs, on only the resources that it needs."""

    def grant(kind: str, resource: str, account: str, role: str, *more: str) -> Command:
        member = f"--member=serviceAccount:{it.account(account)}"
        return it.gcloud(f"{kind} add-iam-policy-binding", resource, member, f"--role=roles/{role}", *more)

    def bucket_of(parameter: str) -> str:
        return "/".join(it.parameters[parameter].split("/")[:3])

    location = f"--location={it.region}"
    services = [
        f"{name}.googleapis.com" for name in ("dataflow", "compute", "iam", "artifactregistry", "cloudscheduler")
    ]
    read_only = sorted(
        {bucket_of(name) for name, value in it.parameters.items() if name != "output" and value.startswith("gs://")}
    )
    return [
        it.gcloud("services enable", *services),
        it.gcloud("artifacts repositories create pairscore --repository-format=docker", location),
        it.gcloud("iam service-accounts create pairscore-worker"),
        it.gcloud("iam service-accounts create pairscore-scheduler"),
        grant("projects", it.project, "worker", "dataflow.worker"),
        grant("artifacts repositories", "pairscore", "worker", "artifactregistry.reader", location),
        grant("storage buckets", f"gs://{it.bucket}", "worker", "storage.objectAdmin"),
        grant("storage buckets", bucket_of("output"), "worker", "storage.objectUser"),
        *(grant("storage buckets", bucket, "worker", "storage.objectViewer") for bucket in read_only),
        grant("projects", it.project, "scheduler", "dataflow.developer"),
        grant("storage buckets", f"gs://{it.bucket}", "scheduler", "storage.objectViewer"),
        grant("iam service-accounts", it.account("worker"), "scheduler", "iam.serviceAccountUser"),
    ]


def build(it: Deployment) -> list[Command]:
    docker = ["--platform=linux/amd64", "--file=deploy/Dockerfile", f"--build-arg=EXTRAS={it.extras}"]
    docker.append(f"--build-arg=PYTORCH={it.pytorch}")
    template = [f"--image={it.image}", "--sdk-language=PYTHON", "--metadata-file=deploy/metadata.json"]
    return [
        ["docker", "build", *docker, f"--tag={it.image}", "."],
        it.gcloud("auth configure-docker", it.image.partition("/")[0]),
        ["docker", "push", it.image],
        it.gcloud("dataflow flex-template build", it.template, *template),
    ]


def launch(it: Deployment) -> list[Command]:
    request = it.launch_request()["launchParameter"]
    environment = request["environment"]
    # gcloud splits this flag at commas unless it begins with another delimiter between carets.
    parameters = "^~~~^" + "~~~".join(f"{name}={value}" for name, value in request["parameters"].items())
    flags = [
        f"--template-file-gcs-location={it.template}",
        f"--region={it.region}",
        f"--service-account-email={environment['serviceAccountEmail']}",
        f"--temp-location={environment['tempLocation']}",
        f"--staging-location={environment['stagingLocation']}",
        f"--parameters={parameters}",
    ]
    return [it.gcloud("dataflow flex-template run", it.name, *flags)]


def schedule(it: Deployment) -> list[Command]:
    flags = [
        f"--location={it.region}",
        f"--schedule={it.schedule}",
        f"--uri=https://dataflow.googleapis.com/v1b3/projects/{it.project}/locations/{it.region}/flexTemplates:launch",
        "--http-method=post",
        f"--oauth-service-account-email={it.account('scheduler')}",
        f"--message-body={json.dumps(it.launch_request())}",
    ]
    if it.is_scheduled():
        return [it.gcloud("scheduler jobs update http", it.name, *flags)]
    return [it.gcloud("scheduler jobs create http", it.name, *flags, "--headers=Content-Type=application/json")]


STEPS = {step.__name__: step for step in (setup, build, launch, schedule)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=STEPS)
    for required in ("project", "region", "bucket", "input", "output"):
        parser.add_argument(f"--{required}", default="")
    parser.add_argument("--name", default="pairscore")
    parser.add_argument("--schedule", default="0 3 * * *", help="cron, in UTC")
    parser.add_argument("--extras", default="", help="[hub] to build the image with that extra")
    parser.add_argument("--pytorch", choices=("cpu", "cuda"), default="cpu", help="its build, with --extras=[hub]")
    parser.add_argument("--parameter", action="append", default=[], metavar="NAME=VALUE", help="a flag of the job")
    parser.add_argument("--print_only", action="store_true", help="show the commands and run none")
    flags = parser.parse_args()
    needed = ["project", "region", "bucket", *([] if flags.step == "build" else ["input", "output"])]
    if missing := [name.upper() for name in needed if not getattr(flags, name)]:
        parser.error(f"set {', '.join(missing)}")

    parameters = {"input": flags.input, "output": flags.output, "append": "true"}
    parameters |= dict(parameter.partition("=")[::2] for parameter in flags.parameter)
    bucket = flags.bucket.removeprefix("gs://").rstrip("/")
    deployment = Deployment(
        flags.project,
        flags.region,
        bucket,
        flags.name,
        parameters,
        flags.schedule,
        flags.extras,
        flags.pytorch,
        not flags.print_only,
    )
    for command in STEPS[flags.step](deployment):
        print(shlex.join(command), flush=True)
        if not flags.print_only and (status := subprocess.run(command, cwd=ROOT, check=False).returncode):
            raise SystemExit(status)


if __name__ == "__main__":
    main()
