"""`codegen verify --browser`: runs verify's cases through each bundle's JavaScript module, in a browser.

The runner posts requests to the relay. The page polls for them, and runs each module in a Web Worker.
"""
