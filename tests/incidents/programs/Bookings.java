// Bookings MODE SOCKET [TEXT]: a web service with a thread for each connection. Each reply ends with TEXT.
// MODE is healthy, long-hold, lock-order, slow-search or full-collections.
import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.util.*;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.ReentrantLock;

public class Bookings {
    record Guest(String name, int room) {}

    private static final int WARM_UP_REQUESTS = 30000;

    private final Map<Integer, Integer> rates = new HashMap<>();
    private final ReentrantLock rooms = new ReentrantLock();
    private final List<Guest> guests = new LinkedList<>();
    private final String ending;
    private volatile String wanted = "guest 3";

    Bookings(String ending) {
        this.ending = ending;
    }

    static void nap(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    void addGuests(int count) {
        for (int number = guests.size(); number < count; number++) guests.add(new Guest("guest " + number, number % 50));
    }

    Guest findGuest(String name) {
        for (Guest guest : guests)
            if (guest.name().equals(name)) return guest;
        throw new NoSuchElementException(name);
    }

    void reloadRates(long fetchMs) {
        synchronized (rates) {
            if (fetchMs > 0) nap(fetchMs);
            for (int room = 0; room < 50; room++) rates.put(room, 80 + room);
        }
    }

    void checkIn() {
        synchronized (rates) {
            nap(200);
            rooms.lock();
        }
    }

    void checkOut() {
        rooms.lock();
        nap(200);
        reloadRates(0);
    }

    void releaseMemory() {
        System.gc();
    }

    byte[] render() {
        Guest guest = findGuest(wanted);
        StringJoiner nights = new StringJoiner(",", "[", "]" + ending);
        int rate;

        synchronized (rates) {
            rate = rates.get(guest.room());
        }
        for (int night = 0; night < 10; night++)
            nights.add("{\"guest\":\"" + guest.name() + "\",\"night\":" + night + ",\"price\":" + rate * 1.5 + "}");
        return ("HTTP/1.1 200 OK\r\nContent-Length: " + nights.length() + "\r\n\r\n" + nights).getBytes();
    }

    void serve(SocketChannel connection) {
        ByteBuffer request = ByteBuffer.allocate(1024);

        try (connection) {
            while (connection.read(request.clear()) > 0) connection.write(ByteBuffer.wrap(render()));
        } catch (IOException e) {
            // The client has gone.
        }
    }

    void accept(ServerSocketChannel listener) throws IOException {
        SocketChannel connection = listener.accept();

        new Thread(() -> serve(connection), "http").start();
    }

    // A service that has run for a while has its code compiled and its heap's pages touched.
    void warmUp(ServerSocketChannel listener) throws IOException {
        try (SocketChannel client = SocketChannel.open(listener.getLocalAddress())) {
            ByteBuffer reply = ByteBuffer.allocate(4096);

            accept(listener);
            for (int i = 0; i < WARM_UP_REQUESTS; i++) {
                client.write(ByteBuffer.wrap(new byte[1]));
                client.read(reply.clear());
            }
        }
    }

    void plant(String mode) {
        ScheduledExecutorService jobs = Executors.newScheduledThreadPool(2);

        switch (mode) {
        case "healthy" -> jobs.scheduleWithFixedDelay(() -> reloadRates(0), 0, 10, TimeUnit.MILLISECONDS);
        case "long-hold" -> jobs.scheduleWithFixedDelay(() -> reloadRates(40), 0, 10, TimeUnit.MILLISECONDS);
        case "lock-order" -> List.<Runnable>of(this::checkIn, this::checkOut).forEach(jobs::execute);
        case "slow-search" -> {
            addGuests(20_000);
            wanted = "guest 19999";
        }
        case "full-collections" -> {
            addGuests(1_000_000);
            jobs.scheduleWithFixedDelay(this::releaseMemory, 0, 400, TimeUnit.MILLISECONDS);
        }
        default -> throw new IllegalArgumentException(mode);
        }
    }

    public static void main(String[] arguments) throws IOException {
        Bookings bookings = new Bookings(arguments.length > 2 ? arguments[2] : "done\n");
        ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX);

        listener.bind(UnixDomainSocketAddress.of(arguments[1]), 128);
        bookings.addGuests(10);
        bookings.reloadRates(0);
        bookings.warmUp(listener);
        bookings.plant(arguments[0]);
        System.out.println("ready");
        for (;;) bookings.accept(listener);
    }
}
