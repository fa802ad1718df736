"""An event loop whose clock jumps to the next timer, and processes on it that can go wrong."""

import asyncio
import contextvars
import selectors

_PROCESS = contextvars.ContextVar("process", default=None)


class Bug(Exception):
    """An exception that no code expects."""


class _Selector(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._clock = _Selector()
        super().__init__(self._clock)
        self.set_task_factory(self._track)

    def time(self):
        return self._clock.now

    def run_in_executor(self, executor, function, *args):
        """With no threads, a seed gives one schedule."""
        future, process = self.create_future(), current_process()
        if process:
            process.meet_bug()

        def run():
            if not future.cancelled():
                try:
                    future.set_result(function(*args))
                except Exception as error:
                    future.set_exception(error)

        self.call_later(0.001, run)
        return future

    def _track(self, loop, coroutine, **options):
        task = asyncio.Task(coroutine, loop=loop, **options)
        if process := _PROCESS.get():
            process.tasks[task] = None
            task.add_done_callback(process.tasks.pop)
        return task


class Process:
    """Once killed, it reaches neither history nor a gateway, whatever its cleanup tries."""

    def __init__(self, name):
        self.name = name
        self.tasks = {}
        self.dead = False
        self.frozen = (0.0, 0.0)
        """From when and until when it is stopped, as by SIGSTOP."""
        self.bug_in = None
        """How many more waits for a thread, the store or a gateway go well."""
        self.met_bug = False

    def start(self, coroutine):
        context = contextvars.copy_context()
        context.run(_PROCESS.set, self)
        return context.run(asyncio.create_task, coroutine)

    def require_alive(self):
        if self.dead:
            raise asyncio.CancelledError

    async def thaw(self):
        if (left := self.frozen[1] - now()) > 0:
            await asyncio.sleep(left)
        self.require_alive()

    def meet_bug(self):
        if self.bug_in is not None:
            self.bug_in -= 1
            if self.bug_in < 0:
                self.bug_in, self.met_bug = None, True
                raise Bug

    async def kill(self):
        self.dead = True
        while tasks := list(self.tasks):
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


def now():
    return asyncio.get_running_loop().time()


def current_process():
    return _PROCESS.get()


def outside_any_process(coroutine):
    """What a gateway has begun, it finishes, even if its client is killed."""
    return contextvars.Context().run(asyncio.ensure_future, coroutine)
