from google.protobuf import json_format
from in_toto_attestation.v1 import statement_pb2
from in_toto_attestation.v1.statement import Statement


def test_in_toto_accepts_the_statement(past):
    ran = past("audit", "--attest", "two")
    statement = Statement.copy_from_pb(json_format.Parse(ran.out, statement_pb2.Statement()))
    statement.validate()
    assert statement.pb.subject[0].digest["gitCommit"] == past.head
    assert statement.pb.predicate["approved"]["digest"] == past.status("two")["draft"]["digest"]


def test_an_altered_commit_is_not_attested(past):
    past.write({"src/two.txt": "other\n"})
    past.git("commit", "-qa", "--amend", "--no-edit")
    error = past("audit", "--attest", "two", "--json", code=1).json["error"]
    assert error["code"] == "altered-commit"
