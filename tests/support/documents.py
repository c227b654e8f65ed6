"""A real PDF for tests."""

from io import BytesIO

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from harness_core import File


def pdf(text="The total is 42."):
    writer, drawing = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(200, 200)
    font = DictionaryObject(
        {NameObject("/Subtype"): NameObject("/Type1"), NameObject("/BaseFont"): NameObject("/Courier")}
    )
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): DictionaryObject({NameObject("/F"): font})})
    drawing.set_data(f"BT /F 12 Tf ({text}) Tj ET".encode())
    page.replace_contents(drawing)
    writer.write(data := BytesIO())
    return File(data.getvalue(), name="bill.pdf")
