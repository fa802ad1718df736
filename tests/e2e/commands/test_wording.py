"""What the commands tell a person, where two different things could read alike."""

from tests.support.configs import save, shop


def test_a_push_a_no_op_and_a_revert_each_say_what_they_did(kongtui, fleet, file):
    def last_line(*words):
        return kongtui(*words, "--yes").out.splitlines()[-1]

    assert last_line("push", "-f", save(file, shop())) == "r1 landed (3 applied)"
    assert last_line("push", "-f", file) == "Nothing to do: every gateway already runs r1"
    assert last_line("push", "-f", save(file, shop(port=81))) == "r2 landed (3 applied)"
    assert last_line("revert") == "Reverted to r1 (3 applied)"


def test_each_row_of_a_paused_fleet_says_so(kongtui, fleet):
    def paused():
        lines = kongtui("status").out.splitlines()[2:5]
        return sorted(line.split()[-1] for line in lines)

    assert paused() == ["no"] * 3
    kongtui("pause")
    kongtui("pause", fleet.servers[0].name)
    assert paused() == ["fleet", "fleet", "yes"]
    assert kongtui("resume", "--yes").code == 0
    assert paused() == ["no", "no", "yes"]


def test_a_diff_starts_with_deletes_and_names_variables(kongtui, fleet, file):
    head = '_format_version: "3.0"\nservices:\n- {name: a, host: \'${{ env "DECK_HOST" }}\'}\n'
    file.write_text(head + "- {name: z, host: z.example}\n")
    kongtui.json("push", "-f", file, "--yes", env={"DECK_HOST": "staging.example"})
    file.write_text(head + "- {name: b, host: b.example}\n")
    out = kongtui("diff", "-f", file, env={"DECK_HOST": "prod.example"}).out
    changes = [line.strip() for line in out.splitlines() if " service " in line]
    assert changes[0] == "- service z"
    assert len(changes) == 3
    assert '"staging.example" -> "prod.example" (from DECK_HOST)' in out
