from wsiseg.cli.console import Remarks
from wsiseg.results.summary import Summary


def test_advice_is_given_once_and_a_new_cause_in_full():
    def slide(name, cause, mpp):
        flag = f"{name}.svs: {cause}. Add {name}.png."
        message = f"{flag} --mpp was ignored, as the file says {mpp}."
        return Summary(slide=f"{name}.svs", path="", status="done", flags={"not scored": flag}, message=message)

    remarks = Remarks()
    assert (
        remarks.about(slide("x1", "no file", 0.25)) == "no file. Add x1.png. --mpp was ignored, as the file says 0.25."
    )
    assert remarks.about(slide("x2", "no file", 0.2498)) == "[not scored]"
    assert remarks.about(slide("x3", "damaged", 0.5)) == "damaged. Add x3.png."
