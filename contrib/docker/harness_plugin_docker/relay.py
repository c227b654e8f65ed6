"""The programs that lead from a session's localhost to the proxy's Unix sockets, in whichever language the image has.

Each takes arguments of the form ADDRESS:PORT:SOCKET, and prints a line once it listens.
"""

PYTHON = """
import socket, sys, threading

def start(work, *arguments):
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    return thread

def copy(source, target):
    try:
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        source.close()

def carry(near, path):
    with near, socket.socket(socket.AF_UNIX) as far:
        far.connect(path)
        back = start(copy, far, near)
        copy(near, far)
        back.join()

def serve(listener, path):
    while True:
        start(carry, listener.accept()[0], path)

for address, port, path in (argument.split(":") for argument in sys.argv[1:]):
    start(serve, socket.create_server((address, int(port))), path)
print("ready", flush=True)
threading.Event().wait()
"""
NODE = """
const net = require("net");
const listen = ([address, port, path]) => new Promise((ready) => {
  net.createServer({allowHalfOpen: true}, (near) => {
    const far = net.connect({path, allowHalfOpen: true});
    near.on("error", () => far.destroy()).pipe(far).on("error", () => near.destroy()).pipe(near);
  }).listen(Number(port), address, ready);
});
Promise.all(process.argv.slice(1).map((argument) => listen(argument.split(":")))).then(() => console.log("ready"));
"""
COMMANDS = {"python3": ["python3", "-I", "-S", "-c", PYTHON], "node": ["node", "-e", NODE]}
